"""Hadoop Streaming jobs, as plans for the engine."""
