"""File formats. Each package reads and writes one."""
