"""Folding many values into one, for each key or for a whole flow."""
