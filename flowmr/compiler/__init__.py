"""Compiles users' Python functions to expression trees, and evaluates those over vectors."""
