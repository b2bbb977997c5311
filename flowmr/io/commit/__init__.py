"""The parts of the file writers: encoding and staging in the workers, and the driver's commit."""
