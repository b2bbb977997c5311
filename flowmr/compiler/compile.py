"""Reads a user's function into an expression tree.

It reads bytecode because a function from a REPL or from standard input has no source.
"""

from flowmr.compiler.ir.tree import CompiledFunction, Expression, NotCompilable


def read_function(
    function: object, arity: int = 1, *, owner: bool = False
) -> Expression | NotCompilable:
    """What `function` computes from `arity` positional arguments, or why that cannot be said.

    `owner` if nothing sees the record after the call, as in `map` but not `filter`. Only then can
    `row["total"] = ...` be read, as making a new record.
    """
    reading = compile_function(function, arity, owner=owner)
    return reading if isinstance(reading, NotCompilable) else reading.tree


def compile_function(
    function: object, arity: int = 1, *, owner: bool = False
) -> CompiledFunction | NotCompilable:
    from flowmr.compiler.frontend.symbolic_execution import (
        run,  # A driver needs it only to explain.
    )

    return run(function, arity, owner)
