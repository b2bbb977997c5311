"""Bringing all the values of each key together."""
