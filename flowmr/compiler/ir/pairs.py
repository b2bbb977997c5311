"""A function of a pair, seen as a function of the pair's second item, to find what it reads."""

from flowmr.compiler.ir.tree import (
    Argument,
    Call,
    Comprehension,
    Constant,
    Expression,
    Let,
    Variable,
    rewrite,
    walk,
)

_SECOND_ITEM = Argument(0)
# These two stand for values that nothing binds.
_PAIR, _FIRST_ITEM = Variable(-1), Variable(-2)
_ITEMS: dict[int, Expression] = {0: _FIRST_ITEM, 1: _SECOND_ITEM, -2: _FIRST_ITEM, -1: _SECOND_ITEM}


def as_function_of_second_item(tree: Expression) -> Expression | None:
    """None if it uses the pair in any way but to take an item. The result cannot be run."""
    result = _substitute(tree, {})
    return None if _PAIR in walk(result) else result


def _substitute(node: Expression, bound: dict[Variable, Expression]) -> Expression:
    match node:
        case Argument():
            return _PAIR
        case Variable():
            return bound.get(node, node)
        case Let(variable, value, body):
            value = _substitute(value, bound)
            if value in (_PAIR, _FIRST_ITEM, _SECOND_ITEM):
                return _substitute(body, bound | {variable: value})
            return Let(variable, value, _substitute(body, bound | {variable: variable}))
        case Comprehension(variable, source, body):
            inner = _substitute(body, bound | {variable: variable})
            return Comprehension(variable, _substitute(source, bound), inner)
    match node := rewrite(node, lambda child: _substitute(child, bound)):
        case Call("unpack", (pair, Constant(2))) if pair == _PAIR:
            return _PAIR
        case Call("getitem", (pair, Constant(int(index)))) if pair == _PAIR and index in _ITEMS:
            return _ITEMS[index]
    return node
