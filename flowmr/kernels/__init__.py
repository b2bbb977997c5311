"""The C kernels, as one private extension: `flowmr.kernels._native`."""
