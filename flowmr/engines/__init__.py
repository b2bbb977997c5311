"""Where the workers are: in other processes, in this one, or on a cluster."""
