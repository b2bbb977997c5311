"""Runs bytecode on symbols, for `flowmr.compiler.compile`."""
