"""The steps that work on one record at a time, and keep their order."""
