"""Compiles a user's function to an expression tree.

It works from bytecode, because a function from a REPL or from standard input has no source.
"""

from flowmr.compiler.ir.tree import CompiledFunction, NotCompilable


def compile_function(
    function: object, arity: int = 1, *, owns_record: bool = False
) -> CompiledFunction | NotCompilable:
    """What `function` computes from `arity` positional arguments, or why it must run in Python.

    Pass `owns_record` if nothing sees the record after the call, as in `map` but not `filter`.
    Only then can `row["total"] = ...` compile, since the tree builds a new record in its place.
    """
    # Imported late to save start-up time: a driver needs the front end only for `explain`.
    from flowmr.compiler.frontend.symbolic_execution import execute

    return execute(function, arity, owns_record)
