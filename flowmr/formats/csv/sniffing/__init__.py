"""Finding how a CSV file is laid out from its first rows."""
