"""The default engine: a warm pool of worker processes on this machine."""
