"""Compiles calls: to Python functions, to builtins, and to the methods of built-in types."""
