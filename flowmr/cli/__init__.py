"""The `flowmr` command."""
