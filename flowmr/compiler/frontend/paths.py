"""The ways through a function, as a tree that grows at its leaves and ends as an expression.

Each operation's result is bound to a variable, in the order of the code. `express` then moves a
value that is used once to the place of its use, and keeps a `Let` for each of the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from flowmr.compiler.frontend.call_frame import Frame
from flowmr.compiler.frontend.values import Atom, Value
from flowmr.compiler.ir.tree import (
    Call,
    Comprehension,
    Constant,
    Expression,
    Fallback,
    If,
    Let,
    List,
    Skip,
    Variable,
    children,
    rewrite,
)


class Binding(NamedTuple):
    variable: Variable
    value: Expression
    # False if it cannot raise, or has been evaluated already: then it may go, if nothing uses it.
    required: bool


class Fork(NamedTuple):
    condition: Atom
    then: Path
    otherwise: Path


@dataclass(eq=False)
class Path:
    """Bindings, and then a fork, a frame that is still to be read, or a result."""

    end: Fork | Frame | Expression
    numbers: Iterator[int]
    # What has been computed on the way here, so that nothing is computed twice.
    computed: dict[Expression, Atom] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)

    def variable(self) -> Variable:
        return Variable(next(self.numbers))

    def bind(self, value: Expression, *, required: bool = True) -> Atom:
        if isinstance(value, Atom):
            return value
        if value not in self.computed:
            self.computed[value] = variable = self.variable()
            self.bindings.append(Binding(variable, value, required))
        return self.computed[value]

    def source_of(self, value: Value) -> Call | None:
        """The operation whose result `value` is, if it is one's."""
        sources = (source for source, result in self.computed.items() if result == value)
        return next((source for source in sources if isinstance(source, Call)), None)

    def results_from(self, value: Value, operations: tuple[str, ...]) -> bool:
        source = self.source_of(value)
        return source is not None and source.operation in operations

    def unite(self, value: Expression, variables: list[Variable], *, required: bool) -> None:
        """Bind `variables` to the items of the tuple `value`, or a lone one to `value` itself."""
        whole = variables[0] if len(variables) == 1 else self.variable()
        self.bindings.append(Binding(whole, value, required))
        if len(variables) > 1:
            for index, variable in enumerate(variables):
                item = Call("getitem", (whole, Constant(index)))
                self.bindings.append(Binding(variable, item, False))

    def sequel(self, end: Fork | Frame | Expression) -> Path:
        return Path(end, self.numbers, dict(self.computed))

    def fork(self, condition: Atom, then: Frame, otherwise: Frame) -> None:
        self.end = fork = Fork(condition, self.sequel(then), self.sequel(otherwise))
        truth = Call("bool", (condition,))
        fork.then.computed[truth], fork.otherwise.computed[truth] = Constant(True), Constant(False)

    def leaves(self) -> list[Path]:
        if isinstance(self.end, Fork):
            return self.end.then.leaves() + self.end.otherwise.leaves()
        return [self]


def express(path: Path) -> Expression:
    """A path whose leaves all have results, as one expression."""
    end = path.end
    assert not isinstance(end, Frame)
    body = _choice(end) if isinstance(end, Fork) else end
    for variable, value, required in reversed(path.bindings):
        uses = _uses(variable, body)
        if uses == 1:
            body = _substitute(variable, value, body)
        elif uses or required:
            body = Let(variable, value, body)
    return body


def _choice(fork: Fork) -> Expression:
    then, otherwise = express(fork.then), express(fork.otherwise)
    if (then, otherwise) == (Constant(True), Constant(False)):
        return Call("bool", (fork.condition,))
    if (then, otherwise) == (Constant(False), Constant(True)):
        return Call("not", (fork.condition,))
    return If(fork.condition, then, otherwise)


def _uses(variable: Variable, node: Expression) -> int:
    """How often `node` uses `variable`. A use that some rows skip or repeat counts as two."""
    if isinstance(node, Variable):
        return int(node.number == variable.number)
    counts = [_uses(variable, child) for child in children(node)]
    return sum(counts) + (sum(counts[1:]) if isinstance(node, If | Comprehension) else 0)


def _substitute(variable: Variable, value: Expression, node: Expression) -> Expression:
    if isinstance(node, Variable):
        return value if node.number == variable.number else node
    return rewrite(node, lambda child: _substitute(variable, value, child))


def concatenation(variable: Variable, source: Expression, lists: Expression) -> Expression:
    """The lists that `lists` gives for each item of `source`, end to end."""
    item = _sole_item(lists)
    if item is None:
        return Call("flatten", (Comprehension(variable, source, lists),))
    return Comprehension(variable, source, item)


def _sole_item(lists: Expression) -> Expression | None:
    """A comprehension's body, if no path of `lists` gives more than one item."""
    match lists:
        case List(()):
            return Skip()
        case List((item,)):
            return item
        case Fallback():
            return lists
        case Let(variable, value, body) if rest := _sole_item(body):
            return Let(variable, value, rest)
        case If(condition, then, otherwise):
            first, second = _sole_item(then), _sole_item(otherwise)
            return If(condition, first, second) if first and second else None
    return None
