"""The paths through a function, as a tree of branches that finally becomes one expression.

Each operation's result is bound to a variable, in the order of the code. `to_expression` then
inlines each value that is used once, and keeps a `Let` for each of the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple

from flowmr.compiler.frontend.call_frame import CallFrame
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
from flowmr.structs import struct


class Binding(NamedTuple):
    variable: Variable
    value: Expression
    # False if it cannot raise, or has been evaluated already. It is then dropped if it is unused.
    required: bool


class Branch(NamedTuple):
    condition: Atom
    then: CodePath
    otherwise: CodePath


@struct(eq=False)
class CodePath:
    """Bindings, followed by a branch, a frame that is still executing, or a result."""

    end: Branch | CallFrame | Expression
    # Numbers the variables. All the paths of a function share it.
    numbers: Iterator[int]
    # The expressions bound so far, for eliminating common subexpressions.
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
        """The call that computed `value`, or None if no call did."""
        sources = (source for source, result in self.computed.items() if result == value)
        return next((source for source in sources if isinstance(source, Call)), None)

    def bind_tuple(self, value: Expression, variables: list[Variable], *, required: bool) -> None:
        """Bind `variables` to the items of the tuple `value`, or a lone one to `value` itself."""
        whole = variables[0] if len(variables) == 1 else self.variable()
        self.bindings.append(Binding(whole, value, required))
        if len(variables) > 1:
            for index, variable in enumerate(variables):
                item = Call("getitem", (whole, Constant(index)))
                self.bindings.append(Binding(variable, item, False))

    def successor(self, end: Branch | CallFrame | Expression) -> CodePath:
        return CodePath(end, self.numbers, dict(self.computed))

    def branch(self, condition: Atom, then: CallFrame, otherwise: CallFrame) -> None:
        self.end = branch = Branch(condition, self.successor(then), self.successor(otherwise))
        truth = Call("bool", (condition,))
        branch.then.computed[truth], branch.otherwise.computed[truth] = (
            Constant(True),
            Constant(False),
        )

    def leaves(self) -> list[CodePath]:
        if isinstance(self.end, Branch):
            return self.end.then.leaves() + self.end.otherwise.leaves()
        return [self]


def to_expression(path: CodePath) -> Expression:
    """A path whose leaves all have results, as one expression."""
    end = path.end
    assert not isinstance(end, CallFrame)
    body = _branch_to_expression(end) if isinstance(end, Branch) else end
    for variable, value, required in reversed(path.bindings):
        uses = _count_uses(variable, body)
        if uses == 1:
            body = _substitute(variable, value, body)
        elif uses or required:
            body = Let(variable, value, body)
    return body


def _branch_to_expression(branch: Branch) -> Expression:
    then, otherwise = to_expression(branch.then), to_expression(branch.otherwise)
    if (then, otherwise) == (Constant(True), Constant(False)):
        return Call("bool", (branch.condition,))
    if (then, otherwise) == (Constant(False), Constant(True)):
        return Call("not", (branch.condition,))
    return If(branch.condition, then, otherwise)


def _count_uses(variable: Variable, node: Expression) -> int:
    """How often `node` uses `variable`. A use that some rows skip or repeat counts as two."""
    if isinstance(node, Variable):
        return int(node.number == variable.number)
    counts = [_count_uses(variable, child) for child in children(node)]
    return sum(counts) + (sum(counts[1:]) if isinstance(node, If | Comprehension) else 0)


def _substitute(variable: Variable, value: Expression, node: Expression) -> Expression:
    if isinstance(node, Variable):
        return value if node.number == variable.number else node
    return rewrite(node, lambda child: _substitute(variable, value, child))


def build_flat_map(variable: Variable, source: Expression, lists: Expression) -> Expression:
    """The lists that `lists` gives for each item of `source`, end to end."""
    item = _single_item_body(lists)
    if item is None:
        return Call("flatten", (Comprehension(variable, source, lists),))
    return Comprehension(variable, source, item)


def _single_item_body(lists: Expression) -> Expression | None:
    """A comprehension's body, if no branch of `lists` gives more than one item."""
    match lists:
        case List(()):
            return Skip()
        case List((item,)):
            return item
        case Fallback():
            return lists
        case Let(variable, value, body) if rest := _single_item_body(body):
            return Let(variable, value, rest)
        case If(condition, then, otherwise):
            first, second = _single_item_body(then), _single_item_body(otherwise)
            return If(condition, first, second) if first and second else None
    return None
