"""Reads Python functions and runs them over vectors."""
