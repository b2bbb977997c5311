"""Hash joins, after a shuffle or with one side broadcast."""
