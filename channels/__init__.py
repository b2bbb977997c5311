"""Rings, bounded queues and the batch codec. Nothing here knows an operator."""
