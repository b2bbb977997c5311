"""The one rule by which a pattern finds files, on every file system."""
