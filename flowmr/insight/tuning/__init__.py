"""Trying option values on a sample of the input."""
