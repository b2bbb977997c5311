"""How the driver runs each kind of node in the physical plan."""
