"""Cutting files of line-like records into splits, for any such format."""
