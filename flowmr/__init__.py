"""MapReduce for Python that makes one machine enough."""
