"""The operations that compiled code can call."""
