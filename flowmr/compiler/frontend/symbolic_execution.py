"""Runs a whole function on symbols, and gives its expression tree.

All paths advance together, the one that is furthest behind first, so that those which meet can be
joined. One that cannot be read becomes a `Fallback`; a function with no other path is refused.
"""

import os
import sys
from itertools import count

from flowmr.compiler.frontend import bytecode
from flowmr.compiler.frontend.builder import Semantics
from flowmr.compiler.frontend.call_frame import Frame
from flowmr.compiler.frontend.calls import builtins as intrinsics
from flowmr.compiler.frontend.calls import dispatch as calls
from flowmr.compiler.frontend.captures import Captures
from flowmr.compiler.frontend.instructions import Machine
from flowmr.compiler.frontend.merge import join
from flowmr.compiler.frontend.paths import Path, concatenation, express
from flowmr.compiler.frontend.stack import Journal
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Fresh,
    Lazy,
    Raises,
    Spread,
    Unsupported,
    Value,
    lift,
)
from flowmr.compiler.ir.tree import (
    Argument,
    CompiledFunction,
    Constant,
    Expression,
    Fallback,
    Generator,
    List,
    NotCompilable,
    children,
)

MOST_INSTRUCTIONS = 10_000
MOST_PATHS = 100
MOST_DEPTH = 150

_OTHER_LOOP = "a loop over a row's items that does not just build one list"
_LIBRARIES = (os.path.dirname(os.__file__), "<frozen")


def run(function: object, arity: int, owner: bool) -> CompiledFunction | NotCompilable:
    if not bytecode.UNDERSTOOD:
        version = ".".join(map(str, bytecode.VERSION))
        return NotCompilable(f"the bytecode of {sys.implementation.name} {version} is not known")
    try:
        return _Reader().read(function, arity, owner)
    except Unsupported as problem:
        return NotCompilable(str(problem))
    except (_TooLong, RecursionError):
        return NotCompilable("it is too long, or has too many paths")


class _TooLong(Exception):
    pass


class _Located(Unsupported):
    """A construct whose line has been named."""


class _Reader:
    def __init__(self) -> None:
        self.journal = Journal()
        self._captures = Captures()
        self._instructions = count()
        self._generator = False

    def read(self, function: object, arity: int, owner: bool) -> CompiledFunction:
        root = Path(NONE, count())
        on = Semantics(root, self._captures, depth=0)
        callee = lift(function, calls.name_of(function))
        outcome = calls.call(on, callee, [Argument(index) for index in range(arity)], {})
        if isinstance(outcome, calls.Entry):
            root.end = frame = Frame.enter(*outcome, None)
            if owner and any(each.name == "store_item" for each in frame.listing.instructions):
                _own_the_record(frame)
            self._captures.note_slots(frame)
            self._explore(root, depth=0)
        else:
            root.end = self.finish(on, outcome)
        self._captures.check()
        tree = express(root)
        if _depth(tree) > MOST_DEPTH:
            raise _TooLong
        return CompiledFunction(
            Generator(tree) if self._generator else tree, self._captures.complete
        )

    def finish(self, on: Semantics, result: Value) -> Expression:
        if isinstance(result, Lazy):
            self._generator = True
            result = on.listed(result)
        return on.expression(result)

    def summarise_loop(self, machine: Machine, source: Atom) -> None:
        """Read one turn of a loop over a row's own items, and let it stand for every turn.

        That is sound if no turn sees what another did: the loop may only add to one fresh list,
        and the variables that it sets are unset before each turn and after the last.
        """
        frame, on = machine.frame, machine.on
        loop = range(machine.position, machine.target)
        for position in loop:
            name, arguments, _, _ = frame.listing.instructions[position]
            if name in ("store", "store_cell"):
                frame.slots[arguments[0]] = None
        before, used, changed = frame.fresh(), len(self.journal.used), len(self.journal.changed)

        item, turn = on.path.variable(), frame.copy()
        turn.loop = loop
        turn.stack.append(item)
        body = on.path.sequel(turn)
        self._explore(body, on.depth + 1)

        grown = before.keys() & self.journal.changed[changed:]
        if len(grown) != 1 or grown & set(self.journal.used[used:]):
            raise Unsupported(_OTHER_LOOP)
        target = before[grown.pop()]
        for leaf in body.leaves():
            if isinstance(leaf.end, Frame):
                after = leaf.end.fresh().get(target.origin)
                if after is None or after.list_items is None or target.list_items is None:
                    raise Unsupported(_OTHER_LOOP)
                leaf.end = machine.list_expression(after.list_items[len(target.list_items) :])
        for origin in before.keys() & self.journal.used[used:]:
            machine.settle(before[origin])
        machine.grow(target, (Spread(on.path.bind(concatenation(item, source, express(body)))),))

    def _explore(self, root: Path, depth: int) -> None:
        """Read every path under `root` to its result, or to the end of its turn of a loop."""
        problems: list[tuple[bool, str]] = []
        while arrivals := _furthest_behind(root):
            if len(arrivals) > 1:
                join(root, arrivals)
                arrivals = _furthest_behind(root)
            for path, frame in arrivals.items():
                if next(self._instructions) > MOST_INSTRUCTIONS:
                    raise _TooLong
                position, operands = frame.position, [list(each.stack) for each in frame.chain()]
                try:
                    if frame.loop and position not in frame.loop:
                        raise Unsupported("a break from a loop over a row's items")
                    Machine(self, Semantics(path, self._captures, depth), frame).step()
                    self._captures.note_read(frame, position)
                except Unsupported as problem:
                    raises, reason = isinstance(problem, Raises), _locate(problem, frame, position)
                    self._captures.note_fallback([] if raises else operands)
                    problems.append((raises, reason))
                    path.end, path.bindings = Fallback(reason), []
        if problems:
            raises, reason = min(problems, key=lambda problem: problem[0])
            if not any(_is_worthwhile(leaf, raises) for leaf in root.leaves()):
                raise _Located(reason)


def _own_the_record(frame: Frame) -> None:
    """Let the record change, unless it has been gathered into `*args`."""
    record = Argument(0)
    frame.slots = [Fresh(record) if value == record else value for value in frame.slots]


def _furthest_behind(root: Path) -> dict[Path, Frame]:
    leaves = root.leaves()
    if len(leaves) > MOST_PATHS:
        raise _TooLong
    frames = {leaf: leaf.end for leaf in leaves if isinstance(leaf.end, Frame)}
    progress = {
        leaf: frame.progress()
        for leaf, frame in frames.items()
        if not (frame.loop and frame.position == frame.loop.start)
    }
    least = min(progress.values(), default=None)
    return {leaf: frames[leaf] for leaf, key in progress.items() if key == least}


def _is_worthwhile(leaf: Path, others_raise: bool) -> bool:
    """Whether a native path is likely to be the common one, and not just an early way out."""
    if isinstance(leaf.end, Fallback):
        return False
    return others_raise or not (isinstance(leaf.end, Constant) or leaf.end == List(()))


def _locate(problem: Unsupported, frame: Frame, position: int) -> str:
    """The problem, with the line of the user's code that it is on."""
    if isinstance(problem, _Located):
        return str(problem)
    construct = str(problem)
    while frame.caller and (frame.namespace is vars(intrinsics) or _is_library(frame)):
        if frame.namespace is not vars(intrinsics):
            name = frame.listing.code.co_qualname
            module = str(frame.namespace.get("__name__"))
            construct = f"a call to {'flowmr' if module.startswith('flowmr.') else module}.{name}"
        frame = frame.caller
        position = frame.position
    name = frame.listing.code.co_name
    within = f", in {name}" if frame.caller and name.isidentifier() else ""
    return f"line {frame.listing.instructions[position].line}{within}: {construct}"


def _is_library(frame: Frame) -> bool:
    """Whether a frame's lines would mean nothing to the author of the outermost function."""
    *_, outermost = frame.chain()
    file = frame.listing.code.co_filename
    ours = str(frame.namespace.get("__name__")).startswith("flowmr.")
    installed = ours or file.startswith(_LIBRARIES) or "site-packages" in file
    return installed and file != outermost.listing.code.co_filename


def _depth(node: Expression) -> int:
    return 1 + max(map(_depth, children(node)), default=0)
