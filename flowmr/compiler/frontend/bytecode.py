"""One instruction set for the bytecode of CPython 3.11 to 3.15.

Every difference between versions ends in this file. Jumps name positions in the translated
listing, and locals, cells and free variables are all numbered slots. An opcode that is not known
becomes a `refuse`, which matters only if some path reaches it.
"""

import dis
import inspect
import sys
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType
from typing import Any, NamedTuple

VERSION = sys.version_info[:2]
UNDERSTOOD = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 15)

# From 3.15 an iterator has an index above it on the stack.
ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
_COMMON_CONSTANTS: list[Any] = getattr(dis, "_common_constants", [])


class Instruction(NamedTuple):
    """`name` is a method of `Machine`, and `arguments` are what it is given."""

    name: str
    arguments: tuple[Any, ...]
    line: int
    target: int | None


@dataclass(frozen=True, eq=False)
class Listing:
    code: CodeType
    instructions: tuple[Instruction, ...]
    slots: tuple[str, ...]
    # Whether an `except`, `finally` or `with` can run code that no jump leads to.
    has_handlers: bool

    @property
    def is_generator(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_GENERATOR)

    @cached_property
    def live(self) -> list[set[int]]:
        """For each position, the slots that may be read before they are next written."""
        live: list[set[int]] = [set() for _ in range(len(self.instructions) + 1)]
        settled = False
        while not settled:
            settled = True
            for position, (name, arguments, _, target) in reversed([*enumerate(self.instructions)]):
                after = set() if name in ("jump", "return_") else set(live[position + 1])
                if target is not None:
                    after |= live[target]
                if name in ("load", "set_aside"):
                    after.add(arguments[0])
                elif name in ("store", "store_cell"):
                    after.discard(arguments[0])
                if after != live[position]:
                    live[position], settled = after, False
        return live


def translate(code: CodeType) -> Listing:
    # Equal code objects may differ in their file, or in the types of their constants.
    return _translate(code, id(code))


@lru_cache(maxsize=256)
def _translate(code: CodeType, identity: int) -> Listing:
    cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    slots = code.co_varnames + cells + code.co_freevars
    raw = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    raw = _without_unrolled_builtins(raw)

    pieces: list[tuple[_Piece, dis.Instruction, int]] = []
    line = code.co_firstlineno
    for before, each, after in zip([raw[0], *raw], raw, [*raw[1:], raw[-1]], strict=False):
        line = (each.positions and each.positions.lineno) or line
        if not _is_redundant(before.opname, each.opname, after.opname):
            pieces += [(piece, each, line) for piece in _pieces(each, code, len(slots))]

    def position_of(offset: int) -> int:
        return sum(each.offset < offset for _, each, _ in pieces)

    instructions = tuple(
        Instruction(name, tuple(rest), line, position_of(each.argval) if name in _JUMPS else None)
        for (name, *rest), each, line in pieces
    )
    handlers = any(each.opname == "PUSH_EXC_INFO" for each in raw)
    return Listing(code, instructions, slots, handlers)


_Piece = tuple[Any, ...]
_JUMPS = ("jump", "branch", "turn")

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
_PLAIN: dict[str, list[_Piece]] = {
    **{name: [] for name in ("NOP", "RESUME", "PRECALL", "NOT_TAKEN", "COPY_FREE_VARS")},
    **{name: [] for name in ("MAKE_CELL", "END_FOR", "GET_YIELD_FROM_ITER", "END_SEND")},
    "PUSH_NULL": [("push_null",)],
    "POP_TOP": [("pop",)],
    "POP_ITER": [("pop",)] * ITERATOR_SLOTS,
    "TO_BOOL": [("operate", "bool", 1)],
    "UNARY_NOT": [("operate", "not", 1)],
    "UNARY_NEGATIVE": [("operate", "neg", 1)],
    "UNARY_INVERT": [("operate", "invert", 1)],
    "UNARY_POSITIVE": [("operate", "pos", 1)],
    "BINARY_SUBSCR": [("operate", "getitem", 2)],
    "BINARY_SLICE": [("build_slice", 2), ("operate", "getitem", 2)],
    "STORE_SUBSCR": [("store_item",)],
    "LIST_TO_TUPLE": [("list_to_tuple",)],
    "FORMAT_SIMPLE": [("operate", "str", 1)],
    "FORMAT_WITH_SPEC": [("operate", "format", 2)],
    "FOR_ITER": [("turn",)],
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
    "POP_JUMP_IF_NONE": [("operate", "is_none", 1), ("branch", True)],
    "POP_JUMP_IF_NOT_NONE": [("operate", "is_none", 1), ("branch", False)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "RAISE_VARARGS": [("raise_",)],
}

# The opcodes that only pass their argument on.
_COUNTED = {
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF", "LOAD_CLOSURE"), "load"),
    "LOAD_FAST_AND_CLEAR": "set_aside",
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
    "SET_UPDATE": "set_update",
    "MAP_ADD": "dict_add",
    "DICT_UPDATE": "dict_update",
    "UNPACK_SEQUENCE": "unpack",
    "CALL": "call",
    "LOAD_SMALL_INT": "constant",
    "SET_FUNCTION_ATTRIBUTE": "equip_function",
}

# What a user would call the opcodes that are not read, by a part of their name.
_CONSTRUCTS = {
    "IMPORT": "an import",
    "STORE_GLOBAL": "an assignment to a global variable",
    "STORE_DEREF": "an assignment to a nonlocal variable",
    "STORE_ATTR": "an assignment to an attribute",
    "STORE_SLICE": "an assignment to a slice",
    "DELETE": "a del statement",
    "BEFORE_WITH": "a with statement",
    "LOAD_SPECIAL": "a with statement",
    "MATCH": "a match pattern other than a literal",
    "SET_ADD": "a set comprehension",
    "DICT_MERGE": "a call with **",
    "BUILD_CLASS": "a class definition",
    "SUPER": "a call to super",
    "BINARY_OP": "the @ operator",
    "CONVERT_VALUE": "!r or !a in an f-string",
    "FORMAT_VALUE": "!r or !a in an f-string",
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
    """Whether the neighbours do this opcode's work: `branch` tests truth, and `turn` tidies up."""
    if name == "TO_BOOL":
        return after in ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT")
    return before == "END_FOR" and VERSION >= (3, 13)


def _pieces(raw: dis.Instruction, code: CodeType, slots: int) -> list[_Piece]:
    name, number = raw.opname.replace("_BORROW", ""), raw.arg or 0
    name = name.replace("_FORWARD_IF", "_IF").replace("_BACKWARD_IF", "_IF")
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _COUNTED:
        return [(_COUNTED[name], number)]
    pieces = _variable(name, number, raw, code, slots) or _operator(name, number, raw)
    pieces = pieces or _function(name, number, code)
    if name == "GET_ITER":
        # An argument marks `yield from`, which takes its operand as it is.
        return [] if number else [("iterate",)] + [("push_null",)] * (ITERATOR_SLOTS - 1)
    constructs = (words for part, words in _CONSTRUCTS.items() if part in name)
    return pieces or [("refuse", next(constructs, f"an instruction that is not read ({name})"))]


def _variable(
    name: str, number: int, raw: dis.Instruction, code: CodeType, slots: int
) -> list[_Piece] | None:
    match name:
        case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
            first, _, second, _ = name.lower().split("_")
            return [(first, number >> 4), (second, number & 15)]
        case "STORE_DEREF" if number < slots - len(code.co_freevars):
            return [("store_cell", number)]
        case "LOAD_CONST":
            return [("constant", code.co_consts[number])]
        case "RETURN_CONST":
            return [("constant", code.co_consts[number]), ("return_",)]
        case "LOAD_COMMON_CONSTANT":
            return [("constant", _COMMON_CONSTANTS[number])]
        case "LOAD_GLOBAL":
            load: list[_Piece] = [("load_global", raw.argval)]
            null: list[_Piece] = [("push_null",)] * (number & 1)
            return null + load if VERSION < (3, 13) else load + null
        case "LOAD_ATTR" if VERSION < (3, 12) or not number & 1:
            return [("attribute", raw.argval)]
        case "LOAD_ATTR" | "LOAD_METHOD":
            return [("method", raw.argval), ("push_null",)]
    return None


def _operator(name: str, number: int, raw: dis.Instruction) -> list[_Piece] | None:
    negation: list[_Piece] = [("operate", "not", 1)] if number else []
    match name:
        case "BINARY_OP" if raw.argrepr in _SYMBOLS:
            return [("operate", _SYMBOLS[raw.argrepr], 2)]
        case "BINARY_OP" if raw.argrepr[:-1] in _SYMBOLS:
            return [("operate_in_place", _SYMBOLS[raw.argrepr[:-1]])]
        case "COMPARE_OP":
            return [("operate", _SYMBOLS[raw.argval], 2)]
        case "CONTAINS_OP":
            return [("swap", 2), ("operate", "contains", 2), *negation]
        case "IS_OP":
            return [("identical",), *negation]
        case "UNPACK_EX":
            return [("unpack_starred", number & 255, number >> 8)]
        case "CALL_INTRINSIC_1":
            return _PLAIN.get(raw.argrepr.removeprefix("INTRINSIC_"))
        case "CONVERT_VALUE" if number == 1:
            return [("operate", "str", 1)]
        case "FORMAT_VALUE" if number in (0, 1):
            return [("operate", "str", 1)]
        case "FORMAT_VALUE" if number == 4:
            return [("operate", "format", 2)]
        case "FORMAT_VALUE" if number == 5:
            return [("swap", 2), ("operate", "str", 1), ("swap", 2), ("operate", "format", 2)]
    return None


def _function(name: str, number: int, code: CodeType) -> list[_Piece] | None:
    match name:
        case "KW_NAMES":
            return [("constant", code.co_consts[number]), ("name_arguments",)]
        case "CALL_KW":
            return [("name_arguments",), ("call", number)]
        case "CALL_FUNCTION_EX" if VERSION < (3, 14) and not number:
            return [("push_null",), ("call_starred",)]
        case "CALL_FUNCTION_EX":
            return [("call_starred",)]
        case "MAKE_FUNCTION":
            parts = [("equip_function", flag) for flag in (8, 4, 2, 1) if number & flag]
            return [("make_function",), *parts]
    return None
