"""What `--stats` prints and `--report` writes."""
