"""A user's function, compiled to run natively on batches. Operators use the compiler through this.

There are two back ends. A function that is one expression runs as a tree of vector kernels, and
the rows that leave it go to the machine. Any other function runs on the machine. The rows that
leave the machine fall back to Python.
"""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from inspect import getattr_static
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from flowmr.batch_limits import MAX_BATCH_BYTES, extra_bytes
from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import CompiledFunction, Expression, NotCompilable
from flowmr.compiler.result import BATCH_TOO_LARGE, FoldResult, NativeResult, ResultForm, order_with
from flowmr.compiler.vector.aliases import ANY_ITEM, AliasCheck
from flowmr.compiler.vector.function import VectorFunction
from flowmr.kernels._native import MachineFold, Vector, is_plain_class, is_plain_namedtuple

if TYPE_CHECKING:
    from flowmr.compiler.machine.function import MachineFunction

# After the machine has had to do most of a batch, the tree is tried only once in this many.
_TREE_RETRY = 16
_MAX_RESULT_BYTES = 4 * MAX_BATCH_BYTES
# Where the records lie in a result that is not one record.
_RECORD_PATHS = {ResultForm.ITEMS: (ANY_ITEM,), ResultForm.TAGGED_ITEMS: (1, ANY_ITEM)}


class NativeFunction:
    def __init__(
        self,
        function: object,
        arity: int,
        owns_record: bool,
        tree: CompiledFunction | None,
        load: Callable[[], object] | None = None,
    ) -> None:
        """If `function` has stand-ins for its tables, `load` gives the real one."""
        self._load, self._signature = load or (lambda: function), (arity, owns_record)
        self.has_stand_ins = load is not None
        # The whole function as one expression, if it has one. Pushdown reads conditions from it.
        self.tree: Expression | None = tree.tree if tree and tree.complete else None
        # The paths that run in Python, such as "line 7: a call to print".
        self.obstacles: tuple[str, ...] = ()
        # The pure library functions that it calls in Python, such as "hashlib.md5".
        self.python_calls: tuple[str, ...] = ()
        # Whether the real function, given a row that falls back, could change that record.
        self.may_change_record = False
        needs_machine = self.tree is None or _may_read_opaque_records(function)
        if needs_machine and not isinstance(machine := self._machine, NotCompilable):
            self.obstacles, self.python_calls = machine.obstacles, machine.python_calls
            self.may_change_record = machine.may_change_record
        self._vectors = VectorFunction(tree.tree) if tree and not self.obstacles else None
        self._alias_checks: dict[ResultForm, AliasCheck] = {}
        self._batches_without_tree = 0

    @cached_property
    def _machine(self) -> MachineFunction | NotCompilable:
        # Imported late, since a job whose functions are all trees seldom needs it.
        from flowmr.compiler.machine.function import compile_for_machine

        return compile_for_machine(self._load(), *self._signature)

    @property
    def columns(self) -> frozenset[str] | None:
        """The constant keys that it reads from its record, or None if it uses it in another way."""
        columns = None if isinstance(self._machine, NotCompilable) else self._machine.columns
        return None if columns is None else frozenset(columns)

    @property
    def optional_columns(self) -> frozenset[str]:
        """Those of `columns` that it only reads with `get` and no default."""
        columns = None if isinstance(self._machine, NotCompilable) else self._machine.columns
        return frozenset(name for name, is_optional in (columns or {}).items() if is_optional)

    def map(self, *arguments: Vector) -> NativeResult:
        """The function's result for each row."""
        return self._run(ResultForm.VALUE, arguments)

    def map_to_bools(self, *arguments: Vector) -> NativeResult:
        """The truth of the function's result for each row."""
        return self._run(ResultForm.TRUTH, arguments)

    def map_to_lists(self, *arguments: Vector) -> NativeResult:
        """The items of the function's result for each row, as a list."""
        return self._run(ResultForm.ITEMS, arguments)

    def map_to_tagged_lists(self, *arguments: Vector) -> NativeResult:
        """As `map`, for a function that gives a tag and a list of records."""
        return self._run(ResultForm.TAGGED_ITEMS, arguments)

    def fold(
        self, fold: MachineFold, groups: Vector, count: int, values: Vector
    ) -> FoldResult | None:
        """Add each value to one of `count` groups. The function must come from `compile_fold`.

        None if the function can no longer run natively, and nothing was added.
        """
        assert not isinstance(self._machine, NotCompilable)
        return self._machine.fold(fold, groups, count, values)

    def _run(self, form: ResultForm, arguments: tuple[Vector, ...]) -> NativeResult:
        """Results may be views of one large value, so they are also measured as if copied."""
        with suppress(MemoryError):
            result = self._run_tiers(form, arguments)
            if extra_bytes(result.values) <= _MAX_RESULT_BYTES:
                return result
        count = len(arguments[0])
        return NativeResult(arguments[0].slice(0, 0), list(range(count)), {BATCH_TOO_LARGE: count})

    def _run_tiers(self, form: ResultForm, arguments: tuple[Vector, ...]) -> NativeResult:
        if self._vectors is None or self._batches_without_tree:
            assert not isinstance(self._machine, NotCompilable)
            self._batches_without_tree = max(0, self._batches_without_tree - 1)
            return self._machine.run(form, arguments)
        evaluators = {
            ResultForm.VALUE: self._vectors.map,
            ResultForm.TRUTH: self._vectors.map_to_bools,
            ResultForm.ITEMS: self._vectors.map_to_lists,
            ResultForm.TAGGED_ITEMS: self._vectors.map,
        }
        first = evaluators[form](*arguments)
        values, rows, length = first.values, first.fallback_rows, len(arguments[0])
        if form not in self._alias_checks:
            self._alias_checks[form] = AliasCheck(self._vectors.tree, _RECORD_PATHS.get(form, ()))
        if self._alias_checks[form].may_have_aliases(values):
            values, rows = values.slice(0, 0), list(range(length))
        if not rows:
            return NativeResult(values, [])
        if isinstance(self._machine, NotCompilable):
            return NativeResult(values, rows, {self._machine.reason: len(rows)})
        second = self._machine.run(
            form, tuple(each.take(rows) for each in arguments) if len(rows) < length else arguments
        )
        if 2 * len(second.values) > length:
            self._batches_without_tree = _TREE_RETRY
        return _merge(values, rows, second)


def _may_read_opaque_records(function: object) -> bool:
    """Whether it names a member of a class in its module that no vector can look into."""
    function = function.__func__ if type(function) is MethodType else function
    if type(function) is not FunctionType:
        return False
    namespace, names = function.__globals__, function.__code__.co_names
    return any(
        type(cls) is type
        and cls.__module__ == namespace.get("__name__")
        and not (is_plain_class(cls) or is_plain_namedtuple(cls) or issubclass(cls, BaseException))
        and any(not callable(getattr_static(cls, name, len)) for name in names)
        for cls in [*namespace.values()]
    )


def _merge(values: Vector, rows: list[int], second: NativeResult) -> NativeResult:
    """Merge the tree's `values` with `second`, the machine's result for the `rows` they lack."""
    left = [rows[index] for index in second.fallback_rows]
    if not len(values) or not len(second.values):
        return replace(second, values=values if len(values) else second.values, fallback_rows=left)
    positions = rows
    if left:
        gone = set(left)
        positions = [row - bisect_left(left, row) for row in rows if row not in gone]
    both = Vector.concat_mixed([values, second.values])
    return replace(second, values=both.take(order_with(positions, len(both))), fallback_rows=left)


def compile_native(
    function: object, arity: int = 1, *, owns_record: bool = False
) -> NativeFunction | NotCompilable:
    """`function` for `arity` positional arguments, or every reason why it must run in Python.

    Pass `owns_record` if nothing sees the record after the call, as in `map` but not `filter`.
    Only then may native code change the record.
    """
    if unsupported := _check_version():
        return unsupported
    tree = compile_function(function, arity, owns_record=owns_record)
    native = NativeFunction(
        function, arity, owns_record, None if isinstance(tree, NotCompilable) else tree
    )
    if native.tree is None and isinstance(native._machine, NotCompilable):
        return native._machine
    return native


def compile_with_stand_ins(
    function: object, load: Callable[[], object], *, owns_record: bool
) -> NativeFunction | None:
    """None unless it is one whole tree. Then `load` is called only if a row leaves the tree."""
    tree = _check_version() or compile_function(function, owns_record=owns_record)
    if isinstance(tree, NotCompilable) or not tree.complete or _may_read_opaque_records(function):
        return None
    return NativeFunction(function, 1, owns_record, tree, load)


def compile_fold(
    add: Callable[[Any, Any], Any], zero: Callable[[], Any] | None
) -> NativeFunction | NotCompilable:
    """For `NativeFunction.fold`. With no `zero`, a group's first value is taken as it is."""
    if unsupported := _check_version():
        return unsupported
    if zero is None:
        native = NativeFunction(add, 2, True, None)
    elif isinstance(start := NativeFunction(zero, 0, True, None)._machine, NotCompilable):
        return start
    else:
        native = NativeFunction(
            lambda total, value, is_first: add(zero() if is_first else total, value), 3, True, None
        )
    return native._machine if isinstance(native._machine, NotCompilable) else native


def _check_version() -> NotCompilable | None:
    from flowmr.compiler.frontend import bytecode

    if not bytecode.SUPPORTED:
        version = ".".join(map(str, bytecode.VERSION))
        return NotCompilable(f"the bytecode of {sys.implementation.name} {version} is not known")
    return None
