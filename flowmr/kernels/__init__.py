"""The C kernels, as one private extension. `_native.pyi` lists what it exports.

Under `c/`, start at `vector/vector.h` for the data and `scalar/kernel.h` for operations on it.
"""
