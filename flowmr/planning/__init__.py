"""What a flow is before it runs: a tree of nodes."""
