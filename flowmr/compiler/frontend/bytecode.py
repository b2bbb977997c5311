"""Translates the bytecode of CPython 3.11 to 3.15 to one instruction set.

No other file depends on the version. Jumps name positions in the translated code, and locals,
cells and free variables are all numbered slots. An unknown opcode becomes an `unsupported`
instruction, which matters only if some path reaches it.
"""

import dis
import inspect
import sys
from bisect import bisect_left
from functools import cached_property, lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

from flowmr.structs import struct

VERSION = sys.version_info[:2]
SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 15)

# From 3.15 an iterator has an index above it on the stack.
ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
_COMMON_CONSTANTS: list[Any] = getattr(dis, "_common_constants", [])


class Instruction(NamedTuple):
    """`name` is a method of each back end's interpreter, to be called with `arguments`."""

    name: str
    arguments: tuple[Any, ...]
    line: int
    target: int | None


class Handler(NamedTuple):
    """Where an exception goes. The stack is cut to `depth`, and then gets `extra` dummy entries."""

    target: int
    depth: int
    extra: int


@struct(frozen=True, eq=False)
class Bytecode:
    """A code object and its translation."""

    code: CodeType
    instructions: tuple[Instruction, ...]
    slots: tuple[str, ...]
    # By position. Empty without an `except`, a `finally` or a `with`, since the handlers that
    # CPython adds for itself only tidy a frame that is about to end.
    handlers: dict[int, Handler]

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    @cached_property
    def live(self) -> list[set[int]]:
        """For each position, the slots that may be read before they are next written."""
        live: list[set[int]] = [set() for _ in range(len(self.instructions) + 1)]
        converged = False
        while not converged:
            converged = True
            for position, (name, arguments, _, target) in reversed([*enumerate(self.instructions)]):
                after = set() if name in ("jump", "return_") else set(live[position + 1])
                if target is not None:
                    after |= live[target]
                if name in ("load", "load_cell", "load_and_clear"):
                    after.add(arguments[0])
                elif name in ("store", "store_cell"):
                    after.discard(arguments[0])
                if after != live[position]:
                    live[position], converged = after, False
        return live


def translate(code: CodeType) -> Bytecode:
    # The cache goes by id too: equal code objects may differ in file, or in constants' types.
    return _translate(code, id(code))


@lru_cache(maxsize=256)
def _translate(code: CodeType, identity: int) -> Bytecode:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    slots = code.co_varnames + cells + code.co_freevars
    raw = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    raw = _without_unrolled_builtins(raw)

    ops: list[tuple[_Op, dis.Instruction, int]] = []
    line = code.co_firstlineno
    for before, each, after in zip([raw[0], *raw], raw, [*raw[1:], raw[-1]], strict=False):
        line = (each.positions and each.positions.lineno) or line
        if not _is_redundant(before.opname, each.opname, after.opname):
            ops += [(op, each, line) for op in _translate_opcode(each, code)]

    position_of = partial(bisect_left, [each.offset for _, each, _ in ops])

    instructions = tuple(
        Instruction(name, tuple(rest), line, position_of(each.argval) if name in _JUMPS else None)
        for (name, *rest), each, line in ops
    )
    handlers: dict[int, Handler] = {}
    if any(each.opname == "PUSH_EXC_INFO" for each in raw):
        wrappers = {
            each.offset
            for each in raw
            if "STOPITERATION" in each.argrepr and each.opname == "CALL_INTRINSIC_1"
        }
        for start, end, target, depth, extra in vars(dis.Bytecode(code))["exception_entries"]:
            if target not in wrappers:
                handler = Handler(position_of(target), depth, extra)
                handlers |= dict.fromkeys(range(position_of(start), position_of(end)), handler)
    return Bytecode(code, instructions, slots, handlers)


# An instruction's name and then its arguments.
_Op = tuple[Any, ...]
_JUMPS = ("jump", "branch", "for_iter")

_SYMBOLS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
    "[]": "getitem",
}

# The opcodes whose argument, if they have one, does not matter.
_WITHOUT_ARGUMENT: dict[str, list[_Op]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "NOT_TAKEN", "COPY_FREE_VARS")},
    **{name: [] for name in ("END_FOR", "GET_YIELD_FROM_ITER", "END_SEND")},
    "PUSH_NULL": [("push_null",)],
    "POP_TOP": [("pop",)],
    "POP_ITER": [("pop",)] * ITERATOR_SLOTS,
    "TO_BOOL": [("apply", "bool", 1)],
    "UNARY_NOT": [("apply", "not", 1)],
    "UNARY_NEGATIVE": [("apply", "neg", 1)],
    "UNARY_INVERT": [("apply", "invert", 1)],
    "UNARY_POSITIVE": [("apply", "pos", 1)],
    "BINARY_SUBSCR": [("apply", "getitem", 2)],
    "BINARY_SLICE": [("build_slice", 2), ("apply", "getitem", 2)],
    "STORE_SUBSCR": [("store_item",)],
    "STORE_SLICE": [("build_slice", 2), ("store_item",)],
    "DELETE_SUBSCR": [("delete_item",)],
    "LIST_TO_TUPLE": [("list_to_tuple",)],
    "FORMAT_SIMPLE": [("format_plainly",)],
    "FORMAT_WITH_SPEC": [("apply", "format", 2)],
    "FOR_ITER": [("for_iter",)],
    "RETURN_VALUE": [("return_",)],
    "RETURN_GENERATOR": [("constant", None)],
    "YIELD_VALUE": [("yield_",)],
    "SEND": [("pop",), ("yield_from",), ("jump",)],
    "JUMP_FORWARD": [("jump",)],
    "JUMP_BACKWARD": [("jump",)],
    "JUMP_BACKWARD_NO_INTERRUPT": [("jump",)],
    "JUMP_IF_TRUE_OR_POP": [("copy", 1), ("branch", True), ("pop",)],
    "JUMP_IF_FALSE_OR_POP": [("copy", 1), ("branch", False), ("pop",)],
    "POP_JUMP_IF_TRUE": [("branch", True)],
    "POP_JUMP_IF_FALSE": [("branch", False)],
    "POP_JUMP_IF_NONE": [("apply", "is_none", 1), ("branch", True)],
    "POP_JUMP_IF_NOT_NONE": [("apply", "is_none", 1), ("branch", False)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "RERAISE": [("reraise",)],
    "PUSH_EXC_INFO": [("enter_handler",)],
    "POP_EXCEPT": [("leave_handler",)],
    "CHECK_EXC_MATCH": [("match_error",)],
    "LOAD_SPECIAL": [("context_method",)],
    "BEFORE_WITH": [
        ("copy", 1),
        ("context_method",),
        ("pop",),
        ("swap", 2),
        ("context_method",),
        ("call", 0),
    ],
    "WITH_EXCEPT_START": [("exit_context", 5 if VERSION >= (3, 14) else 4)],
    "GET_LEN": [("copy", 1), ("apply", "len", 1)],
    "MATCH_SEQUENCE": [("copy", 1), ("apply", "is_sequence", 1)],
    "MATCH_MAPPING": [("copy", 1), ("apply", "is_mapping", 1)],
    "MATCH_KEYS": [("match_keys",)],
}

# The opcodes that only pass their argument on.
_WITH_ARGUMENT = {
    # Of a variable that is in a cell, `load` gives the cell, and `load_cell` what it holds.
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_CLOSURE"), "load"),
    "LOAD_DEREF": "load_cell",
    "STORE_DEREF": "store_cell",
    "MAKE_CELL": "make_cell",
    "DELETE_FAST": "delete",
    "DELETE_DEREF": "delete_cell",
    "LOAD_FAST_AND_CLEAR": "load_and_clear",
    "STORE_FAST": "store",
    "COPY": "copy",
    "SWAP": "swap",
    "BUILD_TUPLE": "build_tuple",
    "BUILD_LIST": "build_list",
    "BUILD_SET": "build_set",
    "BUILD_MAP": "build_dict",
    "BUILD_CONST_KEY_MAP": "build_keyed_dict",
    "BUILD_SLICE": "build_slice",
    "BUILD_STRING": "build_string",
    "LIST_APPEND": "list_append",
    "LIST_EXTEND": "list_extend",
    "SET_ADD": "set_add",
    "SET_UPDATE": "set_update",
    "MAP_ADD": "dict_add",
    "DICT_UPDATE": "dict_update",
    "DICT_MERGE": "merge_keywords",
    "MATCH_CLASS": "match_class",
    "RAISE_VARARGS": "raise_",
    "UNPACK_SEQUENCE": "unpack",
    "CALL": "call",
    "LOAD_SMALL_INT": "constant",
    "SET_FUNCTION_ATTRIBUTE": "set_function_attribute",
}

# The opcodes that only pass a name on.
_WITH_NAME = {
    "STORE_ATTR": "store_attribute",
    "DELETE_ATTR": "delete_attribute",
    "STORE_GLOBAL": "store_global",
    "DELETE_GLOBAL": "delete_global",
    "IMPORT_NAME": "import_module",
    "IMPORT_FROM": "import_from",
}

_CONVERSIONS = {1: "str", 2: "repr", 3: "ascii"}

# What a user would call each unsupported opcode, by a part of its name.
_CONSTRUCTS = {
    **dict.fromkeys(("BUILD_CLASS", "_NAME", "LOAD_LOCALS"), "a class definition"),
    "BINARY_OP": "the @ operator",
    "CHECK_EG_MATCH": "an except* clause",
}


def _without_unrolled_builtins(raw: list[dis.Instruction]) -> list[dis.Instruction]:
    """From 3.14, `any(x for ...)` and the like are compiled twice. Keep only the plain call."""
    unrolled: set[int] = set()
    for copy, load, test, jump in zip(raw, raw[1:], raw[2:], raw[3:], strict=False):
        names = copy.opname, load.opname, test.opname, jump.opname
        guard = names == ("COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE")
        if guard and callable(_COMMON_CONSTANTS[load.arg or 0]):
            unrolled.update(range(copy.offset, jump.argval))
    return [each for each in raw if each.offset not in unrolled]


def _is_redundant(before: str, name: str, after: str) -> bool:
    """Whether a neighbour does this opcode's work: `branch` tests truth, and `for_iter` pops."""
    if name == "TO_BOOL":
        return after in ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT")
    return before == "END_FOR" and VERSION >= (3, 13)


def _translate_opcode(raw: dis.Instruction, code: CodeType) -> list[_Op]:
    name, number = raw.opname.replace("_BORROW", ""), raw.arg or 0
    name = name.replace("_FORWARD_IF", "_IF").replace("_BACKWARD_IF", "_IF")
    if name in _WITHOUT_ARGUMENT:
        return _WITHOUT_ARGUMENT[name]
    if name in _WITH_ARGUMENT:
        return [(_WITH_ARGUMENT[name], number)]
    if name in _WITH_NAME:
        return [(_WITH_NAME[name], raw.argval)]
    ops = _translate_variable(name, number, raw, code) or _translate_operator(name, number, raw)
    ops = ops or _translate_function(name, number, code)
    if name == "GET_ITER":
        # An argument marks `yield from`, which takes its operand as it is.
        return [] if number else [("iterate",)] + [("push_null",)] * (ITERATOR_SLOTS - 1)
    if ops:
        return ops
    constructs = (words for part, words in _CONSTRUCTS.items() if part in name)
    construct = next(constructs, f"an instruction that is not read ({name})")
    return [("unsupported", construct, dis.stack_effect(raw.opcode, raw.arg, jump=False))]


def _translate_variable(
    name: str, number: int, raw: dis.Instruction, code: CodeType
) -> list[_Op] | None:
    match name:
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            first, _, second, _ = name.lower().split("_")
            return [(first, number >> 4), (second, number & 15)]
        case "LOAD_CONST":
            return [("constant", code.co_consts[number])]
        case "RETURN_CONST":
            return [("constant", code.co_consts[number]), ("return_",)]
        case "LOAD_COMMON_CONSTANT":
            return [("constant", _COMMON_CONSTANTS[number])]
        case "LOAD_GLOBAL":
            load: list[_Op] = [("load_global", raw.argval)]
            null: list[_Op] = [("push_null",)] * (number & 1)
            return null + load if VERSION < (3, 13) else load + null
        case "LOAD_ATTR" if VERSION < (3, 12) or not number & 1:
            return [("attribute", raw.argval)]
        case "LOAD_ATTR" | "LOAD_METHOD":
            return [("method", raw.argval)]
        case "LOAD_SUPER_ATTR":
            return [("make_super",), ("method" if number & 1 else "attribute", raw.argval)]
    return None


def _translate_operator(name: str, number: int, raw: dis.Instruction) -> list[_Op] | None:
    negation: list[_Op] = [("apply", "not", 1)] if number else []
    match name:
        case "BINARY_OP" if raw.argrepr in _SYMBOLS:
            return [("apply", _SYMBOLS[raw.argrepr], 2)]
        case "BINARY_OP" if raw.argrepr[:-1] in _SYMBOLS:
            return [("apply_in_place", _SYMBOLS[raw.argrepr[:-1]])]
        case "COMPARE_OP":
            return [("apply", _SYMBOLS[raw.argval], 2)]
        case "CONTAINS_OP":
            return [("swap", 2), ("apply", "contains", 2), *negation]
        case "IS_OP":
            return [("is_",), *negation]
        case "UNPACK_EX":
            return [("unpack_starred", number & 255, number >> 8)]
        case "CALL_INTRINSIC_1":
            return _WITHOUT_ARGUMENT.get(raw.argrepr.removeprefix("INTRINSIC_"))
        case "CONVERT_VALUE":
            return [("apply", _CONVERSIONS[number], 1)]
        case "FORMAT_VALUE" if number < 4:
            return [("apply", _CONVERSIONS[number], 1) if number else ("format_plainly",)]
        case "FORMAT_VALUE" if number == 4:
            return [("apply", "format", 2)]
        case "FORMAT_VALUE":
            conversion = ("apply", _CONVERSIONS[number & 3], 1)
            return [("swap", 2), conversion, ("swap", 2), ("apply", "format", 2)]
    return None


def _translate_function(name: str, number: int, code: CodeType) -> list[_Op] | None:
    match name:
        case "KW_NAMES":
            return [("constant", code.co_consts[number]), ("set_keyword_names",)]
        case "CALL_KW":
            return [("set_keyword_names",), ("call", number)]
        case "CALL_FUNCTION_EX" if VERSION < (3, 14) and not number:
            return [("push_null",), ("call_starred",)]
        case "CALL_FUNCTION_EX":
            return [("call_starred",)]
        case "MAKE_FUNCTION":
            parts = [("set_function_attribute", flag) for flag in (8, 4, 2, 1) if number & flag]
            return [("make_function",), *parts]
    return None
