"""What the C extension exports. Each heading names the file, under c/, that defines it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import Any, Literal, TypeAlias, final

from typing_extensions import Buffer as BytesLike

# vector/type.c

_Kind: TypeAlias = (
    Literal["none", "bool", "int", "float", "str", "bytes", "decimal"]
    | Literal["date", "time", "timedelta", "datetime"]
    | Literal["tuple", "dict", "list", "instance", "mixed"]
)

@final
class Vector:
    """An immutable column of values, any of which may be None. Unless mixed, they are alike."""

    @classmethod
    def from_list(cls, objects: list[Any], /) -> Vector | None:
        """None if most would be opaque, or any is too large or deep, or holds a container twice."""

    @classmethod
    def from_field(cls, objects: list[Any], /) -> Vector | None:
        """As `from_list`, for one field of a record, so all of the objects may be opaque."""

    @classmethod
    def constant(cls, value: object, length: int, /) -> Vector | None:
        """None if any part of the value would be opaque, since every row would share that part."""

    @classmethod
    def tuple_of(cls, fields: Sequence[Vector], record_class: type | None = None, /) -> Vector: ...
    @classmethod
    def dict_of(cls, names: Sequence[str], fields: Sequence[Vector], /) -> Vector: ...
    @classmethod
    def concat(cls, parts: Sequence[Vector], /) -> Vector | None:
        """One or more vectors end to end; None if their shapes differ."""

    @classmethod
    def concat_mixed(cls, parts: Sequence[Vector], /) -> Vector:
        """As `concat`, but the columns in which the parts differ become mixed."""

    @property
    def kind(self) -> _Kind: ...
    @property
    def children(self) -> tuple[Vector, ...]:
        """The fields of tuples, dicts or instances. They mean nothing in a row that is None."""

    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def record_class(self) -> type | None: ...
    @property
    def has_nulls(self) -> bool: ...
    @property
    def is_constant(self) -> bool: ...
    @property
    def nbytes(self) -> int:
        """About what `compact()` would hold. It visits every string."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> Any: ...
    def to_list(self) -> list[Any]: ...
    def slice(self, start: int, stop: int, /) -> Vector: ...
    def take(self, rows: Vector | list[int], /) -> Vector: ...
    def flatten(self) -> Vector:
        """The items of all the lists, in order."""

    def retype(self) -> Vector:
        """The same rows, in typed columns wherever those of a mixed column agree."""

    def opaque_objects(self) -> list[Any]:
        """The objects that mixed columns hold as they are. `nbytes` does not count them."""

    def map_opaque(self, function: Callable[[Any], object], /) -> Vector:
        """The same rows, with `function(each)` in place of each opaque object."""

    def compact(self) -> Vector:
        """The same rows in memory of their own, which keeps no other memory alive."""

# vector/buffer.c

class Buffer:
    """Writable, pooled bytes, not cleared, with the padding that a vector's text needs."""

    def __new__(cls, size: int, /) -> Buffer: ...
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

# vector/row_numbers.c

def count_from(first: int, count: int, /) -> Vector: ...
def rows_by_partition(partitions: Vector, count: int, /) -> list[Vector]:
    """For each of `count` partitions, the numbers of its rows, in order."""

def rows_found(groups: Vector, found: bool, /) -> Vector:
    """The rows for which `KeyTable.find` found a group, or those for which it did not."""

def first_non_pair(records: list[Any], /) -> int | None: ...

# vector/row_status.c

def rows_where(status: bytearray, condition: Vector, wanted: bool, /) -> Vector:
    """The live rows whose bool is `wanted`."""

def propagate_status(outer: bytearray, inner: bytearray, rows: Vector, bits: int, /) -> None:
    """`outer[rows[i]] |= inner[i] & bits`, for each `i`."""

def merge_order(length: int, first: Vector, second: Vector = ..., /) -> Vector:
    """Each row's index in `first + second`, or 0 for a row that is in neither."""

def count_items(lists: Vector, /) -> int: ...
def rows_of_items(lists: Vector, /) -> Vector:
    """The row that each of `lists.flatten()` belongs to."""

def regroup(lists: Vector, items: Vector, status: bytearray, /) -> Vector:
    """`lists`, with `items` in place of its live items, and without the others."""

# scalar/kernel.c

def run_kernel(operation: str, status: bytearray, /, *operands: Vector) -> Vector:
    """The operation's result for each row. Rows that must fall back are marked in `status`."""

# value/conversion/user_classes.c

def is_plain_namedtuple(cls: object, /) -> bool: ...
def is_plain_class(cls: object, /) -> bool:
    """Whether its instances can be held as their attributes alone. value/value.h has the rule."""

# machine/registry.c

def has_operation(name: str, /) -> bool: ...
def list_operations() -> list[tuple[str, str]]:
    """The name and signature of every operation. machine/operation.h explains both."""

# machine/run.c

def set_deadline(seconds: float, error: type[BaseException] | None, /) -> None:
    """Have the machine raise `error` on this thread, once `time.thread_time()` passes `seconds`."""

# machine/apply.c

def apply_operation(name: str, /, *operands: object, **keywords: object) -> Any:
    """The result, with an iterator or a view as a list, or the class of the exception.

    It is NotImplemented if the operation leaves these operands to Python.
    """

# library/regex/char_class.c

class CharClass:
    """The characters that one item of a pattern matches."""

    def __new__(cls, stops: bytes, test: object, /) -> CharClass: ...

# library/regex/program.c

class Regex:
    """A pattern's program. The arguments are the fields in regex.h, and are trusted."""

    def __new__(
        cls,
        pattern: object,
        is_text: bool,
        groups: int,
        slots: int,
        names: tuple[tuple[bytes, int], ...],
        program: tuple[tuple[object, ...], ...],
        first: bytes,
        runs: tuple[CharClass | int | None, ...],
        /,
    ) -> Regex: ...

# hash/partition.c

def partition_keys(keys: Vector, count: int, seed: int, /) -> Vector:
    """Each key's partition, from 0 up to `count`, by the MurmurHash3 of its encoding."""

# hash/key_encoding.c

def can_encode(keys: Vector, by_value: bool = False, /) -> bool:
    """Whether all are usable keys that the kernels can encode. `by_value` allows mutable ones."""

# hash/key_table.c

class KeyTable:
    """Numbers keys as it first sees them. Keys are a vector, or a list of their encodings.

    It pickles its arrays out of band. The unpickled table reads them in place, and cannot grow.
    """

    def __new__(cls, seed: bytes, /) -> KeyTable: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def insert(self, keys: Vector | list[bytes], /) -> tuple[Vector, Vector]:
        """Each key's group, and the rows whose keys were new."""

    def stored_keys(self, start: int, stop: int, max_bytes: int, /) -> Vector:
        """Groups' keys, while they are all strs or all ints, until the text reaches `max_bytes`."""
    def find(self, keys: Vector | list[bytes], /) -> Vector:
        """Each key's group, or -1."""

# hash/groups/accumulator.c

class Accumulator:
    """One value for each group: a sum if `sums`, or else one field of a min or a max."""

    def __new__(cls, sums: bool) -> Accumulator: ...
    @property
    def nbytes(self) -> int: ...
    def accepts(self, values: Vector, /) -> bool: ...
    def add(self, groups: Vector, values: Vector, /) -> None: ...
    def values(self, start: int, stop: int, /) -> Vector | list[int]:
        """The values of these groups: a list if a sum has outgrown 64 bits."""

def keep_extremes(
    kept: tuple[Accumulator, ...],
    groups: Vector,
    fields: tuple[Vector, ...],
    compared: int,
    greatest: bool,
    takes_ties: bool,
    /,
) -> None:
    """Keep each group's least or greatest row, going by the first `compared` of its fields."""

# hash/groups/first_rows.c

class FirstRows:
    """Finds the row of least rank in each group."""

    @property
    def nbytes(self) -> int: ...
    def offer(self, groups: Vector, ranks: Vector, /) -> Vector:
        """The rows that are first in their groups so far. Each is numbered as a candidate."""

    def still_first(self, start: int, stop: int, /) -> Vector:
        """Which of these candidates, counted from `start`, no other has replaced."""

# hash/groups/build_rows.c

class BuildRows:
    """The rows of a join's build side, by group."""

    def __new__(cls, groups: Vector, group_count: int, /) -> BuildRows: ...
    @property
    def nbytes(self) -> int: ...
    def matches(
        self, groups: Vector, position: tuple[int, int], limit: int, /
    ) -> tuple[Vector, Vector, tuple[int, int]]:
        """Up to `limit` matches from `position`: probe rows, build rows, and where to resume."""

    def mark_matched(self, groups: Vector, /) -> None: ...
    def matched_rows(self, matched: bool, /) -> Vector:
        """The rows whose groups were given to `mark_matched`, or the other rows."""

# sort/sort.c

def sort_order(keys: Vector, ranks: Vector, reverse: bool, /) -> Vector | None:
    """The row numbers by key (NaN last), then by rising rank. None unless `is_sort_key(keys)`."""

# sort/sort_key.c

def is_sort_key(keys: object, /) -> bool:
    """Whether this is a vector of numbers, strings or tuples of them, with no None."""

def search_sorted(
    ordered: Vector, ordered_ranks: Vector, keys: Vector, ranks: Vector, reverse: bool, /
) -> Vector | None:
    """How many ordered keys go before each key. None unless both have one sortable shape."""

# sort/counting_sort.c

def order_by_group(groups: Vector, first: int, count: int, /) -> tuple[Vector, Vector]:
    """The rows in the order of `count` groups from `first`, stably, and the groups' bounds."""

def assign_buckets(parts: list[Vector], count: int, capacity: int, /) -> tuple[Vector, Vector]:
    """Each group's bucket, and each bucket's first group. `parts` hold the group of each row.

    A bucket is a range of the `count` groups, with at most `capacity` rows or else one group.
    """

def cut_lists(items: Vector, bounds: Vector, /) -> Vector:
    """The lists `items[bounds[i] : bounds[i + 1]]`."""

# sort/grouping.c

def encode_keys_as_text(keys: Vector | list[bytes], /) -> Vector:
    """A string for each key or encoded key. Only equal keys have the same string."""

def run_starts(texts: Vector, /) -> Vector:
    """The rows whose string differs from the one before."""

# formats/lines.c

def split_lines(text: Buffer, size: int, /) -> Vector | None:
    """The lines without their LF or CRLF, or None if the text is not UTF-8."""

def holds_bytes(text: Buffer, size: int, needle: bytes, /) -> bool:
    """`needle in text[:size]`, several times as fast, and with no copy."""

# formats/record_ends.c

def last_record_end(
    chunk: BytesLike,
    syntax: tuple[bytes, bytes, bytes, bytes],
    newline: bytes,
    state: int | None,
    /,
) -> tuple[int, int]:
    """The offset past the last record end, or 0, and the state in which to scan the next chunk.

    `syntax` is the delimiter, the quote, the escape and the comment prefix; each may be empty. A
    space after the delimiter means `skipinitialspace`.
    """

def unambiguous_record_end(
    chunk: bytes, syntax: tuple[bytes, bytes, bytes, bytes], newline: bytes, /
) -> int:
    """The offset past the last record end, if nothing before the chunk could change it; else 0."""

# formats/csv_columns.c

def csv_columns(
    text: Buffer,
    size: int,
    syntax: tuple[bytes, bytes, bytes, bytes],
    width: int,
    requests: tuple[tuple[int, object], ...],
    null_values: tuple[bytes, ...],
    pad: bool,
    header: bytes,
    /,
) -> tuple[int, list[Vector], int] | None:
    """The number of rows, the columns asked for, and how many copies of the line `header` were
    left out. The result is None if Python must parse the text.

    A request is a column's index and its type. `int`, `float`, `Decimal` and, from ISO text,
    `date`, `time` and `datetime` are converted if every cell is plain. Any other column is text.
    Spaces around one of `null_values` are ignored, unless the column's type is None.
    """

# formats/add_keys.c

def add_missing_keys(records: Vector, defaults: dict[str, Any], /) -> Vector | None:
    """The dicts, each with the `defaults` that it lacks. None if any row is something else."""

# formats/json_items.c

def last_json_end(
    chunk: BytesLike, in_array: bool, state: tuple[int, bool, bool], /
) -> tuple[int | None, tuple[int, bool, bool]]:
    """The offset of the last record end, and the state in which to scan the next chunk.

    A state is the depth, whether a string is open, and whether the next byte is escaped.
    """

def guess_json_end(chunk: bytes, /) -> int | None:
    """The offset of the last comma at the least depth. The chunk begins outside any string."""

def split_json_items(text: Buffer, size: int, /) -> Vector | None:
    """The items after the first byte, without their commas, or None if the text is not UTF-8."""

def json_item_ends(text: Buffer, size: int, /) -> Vector:
    """The offset at which each item of `split_json_items` ends."""

# formats/read_json.c

def parse_json_lines(
    lines: Vector, names: tuple[str, ...] | None, optional: frozenset[str], /
) -> tuple[Vector, list[int]] | None:
    """What `json.loads` gives for the lines that it can read, and the numbers of the others.

    With `names`, the dicts have just those keys, and None for an `optional` one that a line lacks.
    The result is None if a line lacks another or is no object, or if the values are too large.
    """

# formats/write_json.c

def format_json_lines(
    vector: Vector, list_fields: Callable[[type], tuple[str, ...] | None], /
) -> bytes | None:
    """A line of JSON for each row, or None if Python must write them.

    `list_fields` names the attributes to write for a class's instances, if it is a dataclass.
    """

# formats/write_text.c

def format_lines(vector: Vector, /) -> bytes | None:
    """`str(row)` and a line feed for each row. None for a line end, bytes or containers."""

def format_csv(columns: Sequence[Vector], delimiter: str, escape_formulas: bool, /) -> bytes | None:
    """Rows of CSV. None for bytes, containers, or a delimiter that is not ASCII punctuation."""

# columnar/arrow_unpack.c

def unpack_arrow(
    layout: str,
    offset: int,
    length: int,
    validity: BytesLike | None,
    values: BytesLike | None,
    content: BytesLike | Vector | tzinfo | None,
    /,
) -> Vector | None:
    """Copy an Arrow array.

    `content` is the text of strings, the items of just these lists, the structs as dicts, or the
    zone of timestamps.

    None if a vector cannot hold the values, or the buffers do not hold what they should.
    """

# columnar/arrow_pack.c

def pack_arrow(vector: Vector, /) -> tuple[bytes | None, ...] | None:
    """The buffers of the Arrow array of the same kind, not counting those of its children.

    None for a datetime in a fold or a gap, and for Decimals that need more than 128 bits.
    """

def measure_decimals(vector: Vector, /) -> tuple[int, int]:
    """The precision and the scale that pyarrow infers for these Decimals."""

def mask_fields(vector: Vector, /) -> Vector:
    """The same rows, with fields that are None wherever the row is."""

def first_present(vector: Vector, /) -> Any:
    """The first row that is not None, if there is one."""

# columnar/thrift.c

def read_thrift(data: BytesLike, offset: int, depth: int = ..., /) -> tuple[dict[int, Any], int]:
    """The struct at `offset`, by field number, and its end. Structs below `depth` are offsets."""

# columnar/snappy.c

def decompress_snappy(data: BytesLike, size: int, /) -> Buffer: ...

# columnar/parquet_pages.c

def unpack_runs(page: Buffer, start: int, width: int, count: int, /) -> Vector:
    """Numbers of `width` bits, stored as runs that are repeated or packed."""

def unpack_texts(page: Buffer, start: int, count: int, as_bytes: bool = False, /) -> Vector:
    """Length-prefixed strings, as views of `page`. The prefixes in `page` are zeroed."""

# hadoop/raw_lines.c

def widen_bytes(data: bytes, /) -> tuple[Buffer, int]:
    """`data.decode("latin-1").encode()`, as a buffer and the size of what it holds."""

def narrow_lines(lines: Vector, /) -> bytes:
    """Each row in Latin-1, and a line feed."""

def bundle_lines(lines: Vector, groups: Vector, count: int, /) -> Vector:
    """For each of `count` groups, its lines in order, with line feeds between them."""

# hadoop/key_fields.c

def cut_keys(lines: Vector, separators: Vector, fields: int, /) -> tuple[Vector, Vector]:
    """Each line's key, which is its first `fields`, and the line as `key + joiner + value`.

    `separators` has two rows: the separator of the fields, and the joiner.
    """

def key_spans(
    keys: Vector, separator: Vector, first: tuple[int, int], last: tuple[int, int], /
) -> Vector:
    """What `-k field.character,field.character` picks; None where it starts past the key's end."""

def partition_hadoop_keys(parts: tuple[Vector, ...], start: int, count: int, /) -> Vector:
    """Each row's partition, by the hash `31 * hash + signed byte` over its parts, from `start`."""

# objects/awaitables.c

def has_awaitable(values: list[Any], /) -> bool: ...

# objects/timed_rows.c

class TimedRows:
    def __init__(self, rows: list[Any], seconds: float, /) -> None: ...
    def __iter__(self) -> TimedRows: ...
    def __next__(self) -> Any: ...
    @property
    def taken(self) -> int: ...

# objects/sizes.c

def sample_sizes(records: list[Any] | Vector, /) -> tuple[int, int]:
    """About the bytes of the first record, and those that the rest add to it."""

def shape_bytes(records: list[Any] | Vector, /) -> int:
    """About the bytes that a vector takes however few rows it has: its columns, or dicts' keys."""

def is_typed(records: list[Any] | Vector, /) -> bool:
    """Whether this is a vector with no mixed column."""

# objects/nesting.c

def any_deeper(values: list[Any], levels: int, /) -> bool:
    """Whether a value has more than `levels` (at most 255) of tuples, lists and dicts."""

# objects/snapshot.c

class Snapshot:
    """What a container held at one moment, at every depth."""

    @classmethod
    def take(
        cls, root: object, accepts: Callable[[Any], bool], max_items: int = ..., /
    ) -> Snapshot | None:
        """None if it is too large or deep, or holds an object that `accepts` refuses.

        That is asked of all but scalars and exact dicts, lists, tuples and sets. An object that it
        accepts must never change, unless it is one of those containers' subclasses.
        """

    @property
    def root(self) -> Any: ...
    @property
    def holders(self) -> int:
        """How many other references there are to the root."""

    @property
    def items(self) -> int:
        """At every depth. A dict's keys and values both count."""

    def is_current(self) -> bool: ...
    def find_shared_parts(self) -> list[int]:
        """The ids of the changeable containers within the root that have another holder."""

# machine/interpreter/captures.c

class ConvertedCapture:
    """A captured container as a frozen value, which any number of machines can read."""

    def __new__(cls, container: object, /) -> ConvertedCapture: ...

# vector/mapped.c

def export_column(column: Vector, /) -> tuple[Any, Any] | None:
    """Its slots and nulls, to pickle out of band. None for constants, lists and cells."""

def take_mapped(
    model: Vector, length: int, arrays: tuple[Any, Any], fields: tuple[Vector, ...], rows: Vector, /
) -> Vector:
    """Rows of an exported column that has the shape of `model`, given those of its `fields`."""

# objects/pairs.c

def items_at(records: list[Any], position: int, /) -> list[Any]: ...
def fold_objects(
    totals: list[Any],
    absent: object,
    groups: Vector,
    values: Iterator[Any],
    add: Callable[[Any, Any], Any],
    zero: Callable[[], Any] | None,
    /,
) -> None:
    """Add each value to its group's total. An `absent` total begins as `zero()` or the value."""

# time_windows.c

def assign_windows(
    before: Vector, last: Vector, due: Vector, width: int, closed: int, /
) -> tuple[Vector, Vector, int, int]:
    """Pair each row with those of its windows that are still open.

    Windows are numbered, and `closed` is the highest that is closed at the start. A row belongs to
    the windows above `before - width`, up to `last`, and then closes those up to `due - width`.
    Gives the pairs' rows, the pairs' windows, the number of pairs that were late, and the highest
    window that is closed by the end.
    """

def datetimes_to_microseconds(times: Vector, /) -> tuple[Vector, Vector] | None:
    """Each time since the epoch, and whether it is aware. None unless all are datetimes."""

def greatest_int(numbers: Vector, /) -> int: ...

# machine/interpreter/

def list_opcodes() -> tuple[str, ...]: ...

class Machine:
    """Runs the procedures that compiler/machine/assembler.py describes, on one thread at a time."""

    def define(self, description: tuple[Any, ...], /) -> object: ...
    def run(
        self,
        linker: Callable[..., object],
        procedure: object,
        arguments: tuple[Vector, ...],
        form: int,
        may_change_records: bool,
        /,
    ) -> tuple[Vector, list[int], dict[tuple[str, str, type | None], int], float, dict[str, float]]:
        """The values, the rows that fell back, their counts by line, operation and exception, the
        seconds spent in Python, and the counters' increments."""

# machine/fold/

class MachineFold:
    """An accumulator for each group, which fold.h explains. Each call gives the groups' `count`."""

    def __new__(cls, garbage_bytes: int, /) -> MachineFold: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def evicted_count(self) -> int: ...
    def add(
        self,
        machine: Machine,
        linker: Callable[..., object],
        stale: type[Exception],
        procedure: object,
        groups: Vector,
        count: int,
        values: Vector,
        /,
    ) -> tuple[Vector, int, list[tuple[str, str, type | None]], float, list[list[Any]]]:
        """The fields of a FoldResult, with a line, an operation and an exception for each stop."""

    def evict(self, groups: Vector, count: int, /) -> None: ...
    def take_evicted(self) -> list[tuple[int, tuple[Any, ...], list[Any]]]:
        """Each group that was evicted with contents, its snapshot if any, and its logged values."""

    def collect(self) -> None:
        """Take a snapshot of each accumulator, or else evict it."""

    def snapshots(self, start: int, stop: int, /) -> tuple[Vector, Vector]:
        """The snapshots of these groups, and for each group, 1 if it has none, or else 0."""

# ring.c

class Doorbell:
    """Which of one process's peers have news for it. It takes a word, and a bit for each peer."""

    def __new__(cls, memory: BytesLike, /) -> Doorbell: ...
    def ring(self, peer: int, /) -> bool:
        """Note that `peer` has news. Gives whether the owner must be woken."""

    def answer(self) -> list[int]:
        """For the owner: the peers that have rung since it last answered."""

class Ring:
    """One end of a byte ring. After a short write, wait until the reader says there is room."""

    def __new__(cls, memory: BytesLike, /) -> Ring: ...
    def write(self, data: BytesLike, /) -> int:
        """Copy in what fits, and give the count."""

    def read_into(self, target: BytesLike, /) -> tuple[int, bool]:
        """Copy out what is there. Gives the count, and whether the writer must be woken."""

# simd.c

def use_simd(wanted: bool, /) -> bool:
    """Choose between the SIMD and the portable kernels. Gives whether SIMD is now in use."""
