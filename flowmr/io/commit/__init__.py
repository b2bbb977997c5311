"""The parts of the file writers: encoders for the workers, and the commit for the driver."""
