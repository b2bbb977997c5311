"""Sorting by range partitioning and external merge."""
