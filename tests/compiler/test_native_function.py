"""What the operators are told of a function, and which rows are left to Python."""

import signal
import sys
import threading
import tracemalloc
import types

import pytest
from compiler.native_runs import compare, compile_whole, exactly, script

from flowmr.compiler.frontend import bytecode
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.native_function import compile_native
from flowmr.compiler.result import ResultForm
from flowmr.kernels._native import Vector


def run(source, records, method="map", owns_record=True):
    compiled = compile_native(script(source), owns_record=owns_record)
    assert not isinstance(compiled, NotCompilable), compiled
    return getattr(compiled, method)(Vector.from_list(records))


@pytest.mark.parametrize(
    ("source", "records"),
    [
        ("lambda s: [s, len(s)]", ["a", "bc"]),
        ("lambda s: str((s, 1))", ["a", "bc"]),
        ("lambda s: {'a': 1} if s else {'b': s}", ["a", "", "b"]),
        ("lambda pair: pair[0] + pair[1]", [([1], [2, 3]), ([], [4])]),
        ("lambda s: float(s) if s else 0", ["1.5", "", "2", "", "3"]),
        ("lambda s: list(map(lambda w: list(map(int, w)), s.split()))", ["12 3", ""]),
        ("lambda n: n * n", [3, 2**40, 5]),
    ],
)
def test_rows_that_leave_the_tree_stay_native(source, records):
    result = run(source, records)
    assert result.fallback_rows == []
    assert exactly(result.values.to_list()) == exactly(list(map(script(source), records)))


def test_the_two_back_ends_results_are_merged_in_order():
    records = ["1.5", "-", "", "2", "x", "", "3", "4"]
    result = run("lambda s: float(s) if s else 0", records)
    assert (result.fallback_rows, result.reasons) == ([1, 4], {"line 1: ValueError": 2})
    assert exactly(result.values.to_list()) == exactly([1.5, 0, 2.0, 0, 3.0, 4.0])


def test_results_stay_right_while_the_tree_is_passed_over_and_tried_again():
    compiled = compile_native(lambda s: [s, 1] if s else None)
    for records in [["a", "b", ""]] * 20 + [["", ""]] * 20:
        expected = [[s, 1] if s else None for s in records]
        assert compiled.map(Vector.from_list(records)).values.to_list() == expected


NOT_COMPILABLE = {
    "print": "a call to print",
    "import time\nf = lambda s: time.sleep(s)": "line 2: a call to time.sleep",
    "import random\nf = lambda s: random.random()": "line 2: a call to random.random",
    "lambda s: s.frobnicate()": "line 1: a call to the method .frobnicate()",
    "lambda s: [id(w) for w in s.split()]": "line 1: a call to id",
    "lambda s: sorted(s, key=id)": "line 1: a call to id",
    "lambda s: print(*s)": "line 1: a call to print",
    "def g(s):\n return id(s)\ndef f(s):\n return g(s)": "line 2, in g: a call to id",
    "def f(s):\n if not s: return (s, 0)\n return id(s), 1": "line 3: a call to id",
    "def f(s):\n if not s: return (s, 0)\n print(s)\n return s, 1": "line 3: a call to print",
    "def f(s):\n try: return id(s)\n except OSError: return len(s)": "line 2: a call to id",
    "def f(s):\n for w in s:\n  print(w)\n  yield w": "line 3: a call to print",
    "def f(s):\n print(s)\n return id(s)": "line 2: a call to print; line 3: a call to id",
    "def f(s):\n with s: return len(s)": "line 2: a with statement",
    "def f(s):\n import no_such_module\n return s": "line 2: an import of no_such_module",
    "import logging\nlog = logging.getLogger()\nf = lambda s: log.critical(s)": (
        "line 3: a call to log.critical"
    ),
    "D = collections.deque()\nf = lambda s: s in D": "line 2: D (a deque)",
    "len = id\nf = lambda s: len(s)": "line 2: a call to len",
    "async def f(s):\n return s": "an async function",
    "lambda a, b: a": "a call that does not fit the parameters of <lambda>",
    "lambda s: missing": "line 1: missing, which is not defined",
}


@pytest.mark.parametrize("source", NOT_COMPILABLE)
def test_a_function_with_no_native_path_names_every_obstacle(source):
    assert compile_native(script(source)).reason == NOT_COMPILABLE[source]


def test_a_cached_function_is_called_in_python_with_its_cache():
    function = script(
        "@functools.cache\ndef g(n): return n and g(n - 1) + g(n // 2) + 1\nf = lambda n: g(n)"
    )
    compiled, cached = compile_native(function), function.__globals__["g"]
    result = compiled.map(Vector.from_list([0, 90, 90]))
    assert (result.fallback_rows, cached.cache_info().misses) == ([], 91)
    assert result.values.to_list() == [0, cached(90), cached(90)]
    assert compiled.python_calls == ("the cached g",)


def test_cached_members_are_computed_once_for_a_captured_object():
    source = """
class Rates:
    @functools.cached_property
    def base(self): return sum(range(5))
    @functools.lru_cache
    def scale(self, n): return n * 2
RATES = Rates()
def f(n): return RATES.scale(n) + RATES.base
"""
    function = script(source)
    result = compile_native(function).map(Vector.from_list([1, 2, 1]))
    rates = function.__globals__["RATES"]
    assert (result.values.to_list(), result.fallback_rows) == ([12, 14, 12], [])
    assert (vars(rates), rates.scale.cache_info().hits) == ({"base": 10}, 1)


@pytest.mark.parametrize(
    "effect",
    ["fm.increment('n')", "n or print(n)", "SEEN.append(n)", "max([n], key=lambda x: print(x))"],
)
def test_a_cached_function_with_an_effect_is_left_to_python(effect):
    source = f"""
import flowmr as fm
SEEN = []
@functools.cache
def g(n):
    {effect}
    return n
def f(n): return g(n) + 1
"""
    assert "a cached function that may have an effect" in compile_native(script(source)).reason


def test_a_path_in_python_takes_only_its_own_rows(capsys):
    source = """
STOP = {"a"}
def f(line):
    if line == "#": raise ValueError(line)
    try: n = int(line[-1])
    except ValueError:
        print(line)
        return None
    if n == 7: line = id(line)
    return line in STOP, n
"""
    obstacles = "line 6: a call to print", "line 8: a call to id"
    assert compile_native(script(source)).obstacles == obstacles
    result = run(source, ["1", "x", "7", "#", "2"])
    assert (result.values.to_list(), result.fallback_rows) == ([(False, 1), (False, 2)], [1, 2, 3])
    assert result.reasons == dict.fromkeys([*obstacles, "line 3: ValueError"], 1)
    assert capsys.readouterr().out == ""


def test_a_check_that_reports_bad_records_compiles():
    source = "def f(n):\n if n < 0:\n  print(n)\n  return False\n return True"
    assert run(source, [1, -1, 2], "map_to_bools").fallback_rows == [1]


def test_pure_calls_are_named_and_timed():
    source = "lambda s: hashlib.md5(s.encode()).hexdigest()[:2].upper()"
    compiled = compile_native(script(source))
    assert (compiled.python_calls, compiled.obstacles) == (("hashlib.md5",), ())
    result = run(source, ["a"])
    assert result.values.to_list() == ["0C"] and result.python_seconds > 0


def test_a_pure_call_runs_none_of_the_users_code():
    calls = []

    class Noisy(str):
        def __str__(self):
            calls.append(self)
            return "noisy"

    result = compile_native(lambda row: ascii(f"{row[0]}")).map(
        Vector.from_list([(Noisy(),), ("a",)])
    )
    assert (result.fallback_rows, calls) == ([0], [])


def test_a_list_that_python_passed_back_is_not_changed_behind_its_alias():
    source = """
def f(n):
    lists = [[1], [2 ** 70 + n]]
    largest = max(lists)
    lists[1].append(0)
    return largest
"""
    function = script(source)
    compare(compile_whole(function), function, [1, 2])


def test_counters_wait_until_their_row_succeeds():
    source = "def f(s):\n fm.increment('rows')\n fm.increment('size', by=0.5)\n return int(s)"
    result = run(source, ["1", "x", "2"])
    assert exactly(result.increments) == exactly({"rows": 2, "size": 1.0})


STATEFUL = [
    "S = set()\ndef f(x):\n if x in S: return x\n S.add(x)\n return None",
    "S = set()\ndef f(x):\n s = S if x else set()\n if x in s: return x\n s.add(x)",
    "S = set()\ndef note(x): S.add(x)\ndef f(x):\n if x in S: return x\n print(x)\n note(x)",
    "S = set()\nadd = S.add\ndef f(x):\n if x in S: return x\n add(x)",
    "S = set()\ndef f(x):\n if x in S: return x\n list(map(S.add, [x]))",
    "S = set()\ndef f(x):\n if x in S: return x\n for s in [S, set()]: s.add(x)",
    "S = set()\ndef f(x):\n if x in S: return x\n (lambda s: s.add(x))(S)",
    "S = set()\nA = {'s': S}\ndef f(x):\n if x in A['s']: return x\n S.add(x)",
    "S = set()\nF = [lambda x: S.add(x)]\ndef f(x):\n if x in S: return x\n F[0](x)",
    "S = []\ndef f(x):\n if x in S: return x\n s = S\n s += [x]",
    "import random\nS = [1, 2]\ndef f(x):\n if x: return S[0] + x\n random.shuffle(S)",
    "def f(x, S={}):\n try: return S[x]\n except KeyError: S[x] = len(S)",
    "S = {'in': []}\ndef f(x):\n if x in S['in']: return x\n S['in'].append(x)",
    "S = {1: [1]}\ndef f(x):\n for k, v in S.items():\n  if len(v) > x: return x\n  v.append(1)",
    "S = ([1],)\ndef f(x):\n if len(S[0]) > x: return x\n max(S).append(1)",
    "S = defaultdict(int)\nf = lambda x: S[x] if x else len(S)",
    "S = 0\ndef f(x):\n global S\n if x: return x * S\n S += 1",
    "S = False\ndef f(x):\n global S\n if x: return S and x\n S = True",
    "def make():\n S = 0\n def f(x):\n  nonlocal S\n  if x: return x * S\n  S += 1\n return f\n"
    "f = make()",
    "import argparse\nS = argparse.Namespace(n=0)\ndef f(x):\n if x: return x * S.n\n S.n += 1",
    "class C:\n n = 0\ndef f(x):\n if x: return x * C.n\n type(C()).n += 1",
    "class C:\n seen = set()\ndef f(x):\n if x in C().seen: return x\n C().seen.add(x)",
    "class C:\n def __init__(s): s.n = 0\n def __call__(s, x):\n  if x: return x * s.n\n"
    "  s.n += 1\nf = C()",
    "@dataclass\nclass C:\n n: int\n def bump(s): s.n += 1\nS = [C(0)]\n"
    "def f(x):\n if x: return x * S[0].n\n S[0].bump()",
    "S = []\nclass Bad(Exception):\n def __init__(s): S.append(1)\n"
    "def f(x):\n try:\n  if x: return len(S) + x\n  raise Bad\n except Bad: pass",
    "S = defaultdict(int)\nf = lambda x: len(S) + x if x else '%(a)s' % S",
    "S = defaultdict(int)\nf = lambda x: len(S) + x if x else '{a}'.format_map(S)",
    "S = [[1]]\ndef f(x):\n if x: return len(S[0]) + x\n *rest, = S\n rest[0].append(1)",
    "S = []\ndef f(x):\n if x: return len(S) + x\n globals()['S'].append(1)",
    "S = 0\ndef up(): globals()['S'] += 1\nf = lambda x: S + x if x else up()",
    "class C:\n n = 0\nf = lambda x: C.n + x if x else setattr(C, 'n'[x], C.n + 1)",
    "class C:\n def __init__(s): s.n = 0\n def on_0(s): s.n += 1\n"
    " def __call__(s, x): return s.n + x if x else getattr(s, f'on_{x}')()\nf = C()",
    "S = hashlib.md5()\ndef f(x):\n if x: return S.hexdigest()\n S.update(b'x')",
]


@pytest.mark.parametrize("source", STATEFUL)
def test_no_stale_copy_is_used_of_what_the_function_can_change(source):
    records = [1, 0, 1, 2, 0, 2, 1, 0, 3, 3] * 2
    function, alone = script(source), script(source)
    compiled = compile_native(function)
    if isinstance(compiled, NotCompilable):
        return
    assert compiled.obstacles
    result = compiled.map(Vector.from_list(records))
    values = iter(result.values.to_list())
    merged = [
        function(x) if row in result.fallback_rows else next(values)
        for row, x in enumerate(records)
    ]
    assert merged == list(map(alone, records))


def test_a_cached_result_that_the_function_changes_is_left_to_python():
    source = """
@functools.cache
def g(x): return [] if x else "none"
def f(x):
    if x == 2: g(1).append(x)
    return len(g(x))
"""
    assert run(source, [0, 1, 2, 1]).fallback_rows == [1, 2, 3]


def test_unicodedata_is_left_to_python_beyond_ascii():
    source = """
from unicodedata import category, combining, normalize
def f(s): return [(category(c), combining(c)) for c in normalize("NFKD", s)], category(s)
"""
    records = ["a", "é", "ﬁ", "", "ab"]
    result = run(source, records)
    assert result.fallback_rows == [3, 4]
    assert result.values.to_list() == list(map(script(source), records[:3]))


def test_a_list_may_be_changed_through_the_enum_member_whose_value_it_is():
    source = """
import enum
SEEN = []
class C(enum.Enum):
    A = SEEN
def f(name):
    if name: C[name].value.append(1)
    return len(SEEN)
"""
    assert "which the function could change" in compile_native(script(source)).reason


def test_a_method_that_is_first_met_at_run_time_can_make_a_capture_stale():
    source = """
S = []
class Odd:
    def count(self, x): S.append(x)
def f(row):
    return row.count("x") or len(S)
"""
    function = script(source)
    records = ["a", function.__globals__["Odd"](), "a"]
    assert compile_native(function).map(Vector.from_list(records)).fallback_rows == [0, 1, 2]


@pytest.mark.parametrize(
    "source",
    [
        "T = {1: {'n': [2]}}\ndef f(x):\n out = {}\n out[x] = T[1]['n'][0]\n return out",
        "T = {1: 2}\ndef f(x):\n g = defaultdict(list)\n g[x].append(T.get(x))\n return dict(g)",
        "T = [3, 1]\ndef f(x):\n mine = sorted(T)\n mine.append(x)\n return mine",
        "T = defaultdict(int, {1: 5, 2: 6})\nf = lambda x: T[x]",
        "T = Counter('aab')\nf = lambda x: (T['a'], T[x], len(T))",
        "class Rule:\n def __init__(s, n): s.at = [n]\n def test(s, x): return x > s.at[0]\n"
        "A = Rule(1)\nRULES = [A, Rule(0)]\nf = lambda x: [r.test(x) for r in RULES]",
    ],
)
def test_a_table_that_is_only_read_stays_native(source):
    function = script(source)
    assert compare(compile_whole(function), function, [1, 2])[0].fallback_rows == []


def test_an_imported_modules_containers_are_constant_until_they_change(monkeypatch):
    module = types.ModuleType("lookups")
    monkeypatch.setitem(sys.modules, "lookups", module)
    source = "A = {1}\nB = frozenset(A)\ndef a(x): return {x} & A\ndef b(x): return {x} & B"
    exec(source, vars(module))
    native, ones = compile_native(module.a), Vector.from_list([1])
    assert native.map(ones).values.to_list() == [{1}]
    module.A.clear()
    changed = native.map(ones)
    assert changed.fallback_rows == [0]
    assert "A (a set), which belongs to an imported module" in "".join(changed.reasons)
    assert compile_native(module.b).map(Vector.from_list([1])).values.to_list() == [{1}]


def test_a_large_table_is_converted_only_if_a_row_reaches_it():
    resource = pytest.importorskip("resource")
    table = {n: n for n in range(1000)} | {-1: "x" * (200 << 20)}
    compiled = compile_whole(lambda n: table[n] if n else None)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert compiled.run(ResultForm.VALUE, (Vector.from_list([0]),)).values.to_list() == [None]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100 << 10


CHANGES_RECORD = """
def f(row):
    row["tags"].append("new")
    row["n"] += 1
    del row["old"]
    return row
"""


@pytest.mark.parametrize("extra", [{}, {"differs": 1}])
def test_its_owner_can_change_a_record(extra):
    function = script(CHANGES_RECORD)
    records = [{"tags": ["a"], "n": 1, "old": 0}, {"tags": [], "n": 2, "old": 0, **extra}]
    vector = Vector.from_list(records)
    for _ in range(2):
        assert compare(compile_whole(function), function, records)[0].fallback_rows == []
    compile_native(function, owns_record=True).map(vector)
    assert vector.to_list() == records


def test_a_change_to_a_record_that_is_passed_on_is_left_to_python():
    reason = compile_native(script(CHANGES_RECORD)).reason
    assert reason.startswith("line 2: a change to a record that is passed on")
    source = "def f(row):\n for part in [row, []]:\n  if row[0]: part.append(1)\n return True"
    assert compile_native(script(source)).may_change_record
    assert run(source, [[0], [1]], "map_to_bools", owns_record=False).fallback_rows == [1]
    source = "def f(row):\n words = row['a'].split()\n words.pop()\n return words"
    assert not compile_native(script(source)).may_change_record


def test_columns_are_found_through_loops_and_calls():
    source = """
def size(row): return len(row["b"])
def f(row):
    while "a" in row:
        return size(row), [row.get("c") for _ in row.get("d", "")]
"""
    compiled = compile_native(script(source))
    assert (compiled.columns, compiled.optional_columns) == (set("abcd"), {"c"})
    result = compiled.map(Vector.from_list([dict.fromkeys("abcde", "x")]))
    assert result.values.to_list() == [(1, ["x"])]
    for source in "lambda row: [row[k] for k in 'a' * row['n']]", "lambda row: {row['a']: row}":
        assert compile_native(script(source)).columns is None


@pytest.mark.parametrize(
    "source",
    [
        "def f(n):\n return n and f(n + 1)",
        "def f(n):\n out = []\n while n: out.append([n] * 99)\n return out",
        "def f(n):\n out = []\n if n: out.append(out)\n return out",
        "def f(n):\n while n: yield 'x' * 999",
        "def f(n):\n def g():\n  try: yield 1\n  finally: out.append(2)\n out = []\n"
        " if n: next(g())\n return out",
    ],
)
def test_a_row_that_outgrows_the_machine_falls_back(source):
    assert run(
        source, [0, 1], "map_to_lists" if "while n: yield" in source else "map"
    ).fallback_rows == [1]


def test_a_batchs_results_are_bounded():
    result = run("def f(n):\n while n: return 'x' * n", [20 << 20] * 40)
    assert result.reasons == {"its results need too much memory": 40}


@pytest.mark.parametrize(
    "loop",
    [
        "while n: pass",
        "for _ in itertools.count(): pass",
        "while True:\n  try: n = any(itertools.repeat(0))\n  except BaseException: pass",
    ],
)
def test_a_loop_that_never_ends_can_be_interrupted(loop):
    compiled = compile_native(script(f"def f(n):\n {loop}"))
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            compiled.map(Vector.from_list([1]))
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


def test_running_leaks_nothing():
    source = """
P = namedtuple("P", "a b")
def f(s):
    fm.increment(s)
    try: return P(**{"a": int(s), "b": hashlib.md5(s.encode())}).a * 2 ** 70
    except ValueError as e: return str(e) + s[1]
"""
    compiled, records = compile_native(script(source)), Vector.from_list(["1", "x", "xy"] * 20)
    compiled.map(records)
    tracemalloc.start()
    for _ in range(100):
        compiled.map(records)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000


def test_an_unknown_version_of_python_does_not_compile(monkeypatch):
    monkeypatch.setattr(bytecode, "SUPPORTED", False)
    assert "is not known" in compile_native(len).reason


@pytest.mark.parametrize("lookup", ["S[x]", "S(x)"])
def test_finding_an_enum_member_is_named_as_a_call_in_python(lookup):
    source = f"import enum\nS = enum.Enum('S', {{'A': 'A'}})\ndef f(x): return {lookup}.name"
    assert compile_native(script(source)).python_calls == ("the lookup of S",)
    assert run(source, ["A"]).values.to_list() == ["A"]
