"""What an epoch saves, when it is taken, and the directory that holds it."""
