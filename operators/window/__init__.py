"""Event-time windows and keyed state."""
