"""What a flow is before it runs: a logical plan of its verbs, and a physical plan of its stages."""
