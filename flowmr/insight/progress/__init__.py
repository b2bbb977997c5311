"""The progress bars of a running action."""
