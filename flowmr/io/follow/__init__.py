"""Following files as they grow and rotate."""
