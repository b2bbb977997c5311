"""Reads a user's function into an expression tree."""

from flowmr.compiler.tree import Expression, Refusal


def read_function(function: object, arity: int = 1) -> Expression | Refusal:
    """What `function` computes from `arity` positional arguments, or why that cannot be said."""
    return Refusal("its bytecode is not understood")
