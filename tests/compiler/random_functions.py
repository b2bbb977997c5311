"""Seeded random functions, as source, and awkward records to call them on.

Expressions are mostly well typed, so that most rows get a result. A number is never replaced by a
string or a list, since multiplying one by a large int would fill the memory.
"""

import math
import operator
import random
import re
from collections import namedtuple
from textwrap import indent
from typing import NamedTuple

from flowmr import pickling

Point = namedtuple("Point", "name size")

PIECES = [
    *["a", "b", "ab", "the", "The", "GET", "x", "Z", "0", "1", "42", "-7", "+3", "007", "1_000"],
    *[" ", " ", " ", ",", ",", "  ", ":", ".", "-", "\t", "\n", "\x1c", "\x00", '"', "#"],
    *["1.5", "1e3", "-0.0", ".5", "nan", "inf", "9223372036854775808", "a" * 15, "long word " * 4],
]
RARE_PIECES = ["é", "É", "ß", "İ", "Σ", "ǅ", "日本", "😀", "²", "٣", "\xa0", "\x85", "\u2003", "ﬁ"]
INTS = [0, 1, -1, 2, 3, -3, 7, 10, 100, 255, -1000]
RARE_INTS = [2**31, 2**32 + 1, 2**53, 2**53 + 1, -(2**53) - 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, 2.5, -2.5, 0.1, 2.675, 1e-5, 100.0, 123456.789]
RARE_FLOATS = [
    math.nan,
    math.inf,
    -math.inf,
    1e16,
    1e22,
    1e308,
    5e-324,
    2.0**53,
    2.0**63,
    -(2.0**63),
]

PRELUDE = """
import itertools

WORDS = {"a", "the", "GET", "é", ""}
PRICES = {"a": 1, "b": -2, "the": 3, "42": 2**62, "": 0}
NAMES = {0: "zero", 1: "one", 2.0: "two", None: "none"}
ODD = frozenset({1, 3.0, False, "x", None, 2**53 + 1})
DAYS = ["mon", "tue", "wed"]
LIMIT = 10

def clamp(n, low=0, *, high=LIMIT):
    if n < low:
        return low
    return high if n > high else n

def halves(text, sep=" "):
    head, _, tail = text.partition(sep)
    return head, len(tail)

def long_words(text):
    for word in text.split():
        if len(word) > 1:
            yield word
"""

# Each `<type>` is filled with a random expression of that type; `<$type>` can also use `w`.
FORMS = {
    "int": """
        <int> + <int> | <int> - <int> | <int> * <int> | <int> // <int> | <int> % <int> | -<int>
        <int> & <int> | <int> ^ <int> | operator.or_(<int>, <int>) | ~<int> | <int> << <small>
        <int> >> <small> | <int> ** <small> | abs(<int>) | len(<str>) | len(<list>) | int(<str>)
        int(<float>) | int(<bool>) | round(<float>) | round(<int>, <index>) | min(<int>, <int>)
        max(<int>, <int>, <int>) | <str>.find(<sep>) | <str>.rfind(<sep>) | <str>.count(<sep>)
        <str>.find(<sep>, <index>) | <bool> + <int> | <bool> + <bool> | PRICES[<sep>]
        PRICES.get(<str>, <int>) | clamp(<int>) | clamp(<int>, -5, high=<int>) | <pair>[1]
        sum(<$int> for w in <list>) | sum(1 for w in <list> if <$bool>) | math.floor(<float>)
        math.ceil(<float>) | max(len(w) for w in <list>) | sum(map(len, <list>)) | <maybe> or 0
        divmod(<int>, <int>)[1] | Point(<str>, size=<int>).size | operator.add(<int>, <int>)
        <str>.index(<sep>)
    """,
    "float": """
        <float> + <float> | <float> - <int> | <int> * <float> | <float> * <float> | <int> / <int>
        <float> / <float> | <float> // <float> | <float> % <float> | <float> % <int> | -<float>
        <float> ** 2 | abs(<float>) | float(<str>) | float(<int>) | round(<float>, <index>)
        min(<float>, <float>) | max(<float>, <float>) | max(<int>, <float>) | math.sqrt(<float>)
        sum(<$float> for w in <list>) | <int> / <float> | math.log(<float>) | math.log10(<int>)
        math.log2(<int>) | math.exp(<float>) | math.sin(<float>) | math.cos(<int>)
    """,
    "str": """
        <str> + <str> | <str>.lower() | <str>.upper() | <str>.strip() | <str>.lstrip()
        <str>.rstrip() | <str>.strip(<sep>) | <str>.rstrip(<str>) | <str>.lstrip(<sep>)
        <str>.replace(<sep>, <sep>) | <str>.replace(<str>, <str>) | <str>.removeprefix(<sep>)
        <str>.removesuffix(<str>) | <str>[<index>] | <str>[<index>:] | <str>[:<int>]
        <str>[<index>:<index>] | <list>[<index>] | <list>[0] | <str>.partition(<sep>)[<index>]
        <str>.rpartition(<sep>)[2] | <sep>.join(<list>) | <sep>.join((<str>, <str>)) | str(<int>)
        str(<float>) | str(<bool>) | str(<maybe>) | <pair>[0] | min(<str>, <str>) | str.lower(<str>)
        NAMES.get(<int>, "many") | NAMES[<maybe>] | DAYS[<int>] | <str> * <small> | <fstring>
        <fstring> | "{}-{}".format(<str>, <int>) | "%s=%s" % (<str>, <int>) | max(<list>)
        <str>.casefold() | <str>.capitalize() | <str>.title() | "%d%% %-4s/" % (<any>, <any>)
        "%s" % <result> | "%03d %5s" % (<int>, <str>) | "%f %07.2f" % (<any>, <float>)
        "%s%d" % <pair>
    """,
    "bool": """
        <int> <compare> <int> | <float> <compare> <float> | <int> <compare> <float> | not <any>
        <str> <compare> <str> | <str> == <sep> | <any> == <any> | <any> != <any> | bool(<any>)
        <int> <compare> <int> <compare> <int> | <maybe> is None | <maybe> is not None
        <sep> in <str> | <str> not in <str> | <str> in WORDS | <str> in PRICES | <any> in ODD
        <int> in (1, 2, 3) | <str> in ["a", "b"] | <str> in {"x", "1"} | <sep> in <list>
        <str>.startswith(<sep>) | <str>.endswith(<str>) | <str>.startswith((<sep>, <sep>))
        <str>.isdigit() | <str>.isalpha() | <str>.isalnum() | <str>.isspace() | <str>.islower()
        <str>.isupper() | any(<$bool> for w in <list>) | all(<$any> for w in <list>)
        any(w in <str> for w in DAYS) | <bool> & <bool> | <pair> <compare> <pair> | not not <any>
        <str> in (<str>, <str>) | <str>.isdecimal() | <str>.isnumeric() | <str>.isascii()
        math.isnan(<float>) | isinstance(<any>, int) | isinstance(<result>, (float, str, tuple))
    """,
    "maybe": "PRICES.get(<str>) | <int> if <bool> else None | <int>",
    "list": """
        <str>.split() | <str>.split() | <str>.split(<sep>) | <str>.split(<sep>, <index>)
        <str>.rsplit(<sep>, <index>) | <str>.split(maxsplit=<index>) | <str>.rsplit(None, 1)
        <list>[<index>:] | <list>[:<index>] | [<$str> for w in <list>] | [<str>, <str>]
        [w for w in <list> if <$any>] | <list> + <list> | list(long_words(<str>)) | [*<list>, <str>]
        list(filter(None, <list>)) | [v for w in <list> for v in w.split(<sep>)]
        [v + w for v, w in zip(<list>, <list>)] | [w for n, w in enumerate(<list>) if n != <int>]
        [" ".join(both) for both in itertools.pairwise(<list>)]
        list(map(lambda w: <$str>, <list>)) | [w for w in DAYS if <$bool>] | sorted(<list>)
    """,
    "pair": """
        (<str>, <int>) | Point(<str>, <int>) | halves(<str>) | halves(<str>, sep=<sep>)
        operator.itemgetter(0, 1)(<pair>)
    """,
    "result": """
        <any> | <any> | <list> | <pair> | (<any>, <any>) | ((<str>, <int>), <float>)
        {"k": <any>, "v": <any>} | dict(k=<any>) | {**{"k": <int>}, "v": <any>} | [<int>, <int>]
        [(w, <$any>) for w in <list>] | sorted(<$any> for w in <list>) | sorted((<any>, <any>))
        list(zip(<str>, <list>, <pair>)) | list(enumerate(<list>, 1)) | list(zip(DAYS, <list>))
    """,
}
CHOICES = {
    "compare": ["==", "!=", "<", "<=", ">", ">="],
    "small": ["0", "1", "2", "3"],
    "index": ["0", "1", "2", "3", "-1", "-2"],
    "sep": [*map(repr, [" ", " ", ",", "a", "", "ab", ", ", "é", "1", ".-"])],
}
SPECIFICATIONS = {
    "str": ["", "", "!s", "!r", ":>6", ":<4", ":.2"],
    "int": ["", "", ":d", ":03d", ":5", ":,", ":x"],
    "float": ["", ":.2f", ":.0f", ":8.3f", ":g", ":.1%"],
    "maybe": [""],
    "bool": ["", ":d"],
}
SCALARS = ["int", "float", "str", "bool", "maybe"]


class Case(NamedTuple):
    source: str
    function: object
    records: list


def random_case(seed, rows=40):
    rng = random.Random(seed)
    values = _Values(rng)
    make_record, names = rng.choice(_shapes(values))
    source = _Writer(rng).function(names)
    namespace = {"__name__": "generated", "math": math, "operator": operator, "Point": Point}
    exec(PRELUDE + source, namespace)
    function = pickling.loads(pickling.dumps(namespace["function"]))
    return Case(source, function, [make_record() for _ in range(rows)])


def _shapes(values):
    """Ways to make a record, each with the expressions that read its parts and their types."""
    text, whole, real = values.text, values.whole, values.real

    def row():
        maybe = whole() if values.rng.random() < 0.7 else None
        return {"s": text(), "t": text(), "i": whole(), "f": real(), "b": whole() > 1, "m": maybe}

    columns = {"x['s']": "str", "x.get('t')": "str", "x['i']": "int", "x.get('no', 5)": "int"}
    return [
        (text, {"x": "str"}),
        (text, {"x": "str"}),
        (whole, {"x": "int"}),
        (real, {"x": "float"}),
        (lambda: (text(), whole()), {"x": "pair", "x[0]": "str", "x[-1]": "int"}),
        (lambda: Point(text(), whole()), {"x": "pair", "x.name": "str", "x.size": "int"}),
        (lambda: (whole(), whole(), real()), {"x[0]": "int", "x[1]": "int", "x[2]": "float"}),
        (lambda: text().split(" "), {"x": "list"}),
        (row, columns | {"x['f']": "float", "x['b']": "bool", "x['m']": "maybe"}),
        (row, columns | {"x['f']": "float", "('s' in x)": "bool", "x['m']": "maybe"}),
    ]


class _Values:
    def __init__(self, rng):
        self.rng = rng
        # Kernels treat all-ASCII and small-number vectors differently, so some cases have no more.
        self.rarity = rng.choice([0, 0.05, 0.3])

    def _pick(self, common, rare):
        return self.rng.choice(rare if self.rng.random() < self.rarity else common)

    def text(self):
        length = self.rng.choice([0, 1, 1, 1, 2, 3, 5, 8, 20])
        return "".join(self._pick(PIECES, RARE_PIECES) for _ in range(length))

    def whole(self):
        return self._pick([*INTS, self.rng.randint(-(10**6), 10**6)], RARE_INTS)

    def real(self):
        rng = self.rng
        return self._pick([*FLOATS, rng.uniform(-9, 9), round(rng.uniform(0, 99), 3)], RARE_FLOATS)


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.values = _Values(rng)
        self.depth = rng.choice([1, 1, 2, 2, 3])

    def function(self, names):
        style = self.rng.choice(["lambda", "lambda", "def", "def", "def", "generator"])
        if style == "lambda":
            return f"function = lambda x: {self.expression('result', names, self.depth + 1)}\n"
        self.depth = min(self.depth, 2)
        names = dict(names)
        leave = "yield <result>" if style == "generator" else "return <result>"
        if "x['f']" in names and self.rng.random() < 0.4:
            leave = leave.replace("<result>", self.rng.choice(["x", "{**x, 'i': <any>}"]))
        lines = self.block(names, self.rng.randint(1, 4), leave, nesting=2)
        if style == "generator":
            lines += "\n" + self.loop(names, "yield <pair>", "yield from <list>")
        else:
            lines += "\n" + self.fill(leave, names)
        return "def function(x):\n" + indent(lines, "    ") + "\n"

    def block(self, names, length, leave, nesting):
        return "\n".join(self.statement(names, leave, nesting) for _ in range(length))

    def statement(self, names, leave, nesting):
        rng = self.rng
        kind = rng.choice([*SCALARS, "int", "str", "list", "pair"])
        own = [name for name in names if re.fullmatch(r"v\d+", name)]
        new, second = f"v{len(names)}", f"v{len(names) + 1}"
        style = rng.choice(
            ["new", "new", "change", "change", "unpack", "build", "nested", "nested"]
        )
        if style == "nested" and nesting:
            return self.compound(names, leave, nesting - 1)
        if style == "change" and "x['f']" in names and rng.random() < 0.5:
            forms = ["x['f'] = <float>", "x['f'] += <int>", "x['new'] = <any>", "x['m'] = None"]
            return self.fill(rng.choice(forms), names)
        if style == "change" and own:
            name = rng.choice(own)
            kind = names[name]
            symbol = "+=" if kind in ("int", "float", "str") and rng.random() < 0.4 else "="
            return self.fill(f"{name} {symbol} <{kind}>", names)
        if style == "unpack":
            form, added = rng.choice(
                [
                    (f"{new}, {second} = <pair>", ["str", "int"]),
                    (f"{new}, _, {second} = <str>.partition(<sep>)", ["str", "str"]),
                    (f"{new}, {second} = <str>.split(<sep>, 1)", ["str", "str"]),
                    (f"{new}, *{second} = <list>", ["str", "list"]),
                ]
            )
            line = self.fill(form, names)
            names.update(zip((new, second), added, strict=True))
            return line
        if style == "build":
            loop = self.loop(names, f"{new}.append(<str>)", f"{new}.extend(<list>)")
            line, kind = f"{new} = []\n{loop}", "list"
        else:
            line = self.fill(f"{new} = <{kind}>", names)
        names[new] = kind
        return line

    def compound(self, names, leave, nesting):
        rng = self.rng

        def suite():
            inner = dict(names)
            lines = self.block(inner, rng.randint(1, 2), leave, nesting)
            ending = rng.choice(["", "", "", leave, leave, "raise ValueError(<str>)", "hex(<int>)"])
            return indent(lines + "\n" + self.fill(ending, inner), "    ").rstrip()

        headers = rng.choice(
            [
                ["if <any>:"],
                ["if <bool> and <any>:"],
                ["if <bool> or <bool> and <any>:", "else:"],
                ["if <bool>:", "else:"],
                ["if <bool>:", "elif <bool> and <bool>:", "else:"],
                ["try:", "except (ValueError, LookupError):"],
                ["for _ in range(2):"],
            ]
        )
        return "\n".join(f"{self.fill(header, names)}\n{suite()}" for header in headers)

    def loop(self, names, one, many):
        inner = names | {"item": "str"}
        steps = [
            *[one, one, many, f"if <any>:\n    {one}", f"if <bool>:\n    continue\n{one}"],
            *[f"item = <str>\nif item:\n    {one}", f"if <bool>:\n    break\n{one}"],
        ]
        body = "\n".join(self.rng.sample(steps, self.rng.choice([1, 1, 1, 2])))
        return self.fill("for item in <list>:\n", names) + indent(self.fill(body, inner), "    ")

    def fill(self, form, names, depth=None):
        depth = self.depth if depth is None else depth

        def hole(match):
            return self.expression(match[2], names | {"w": "str"} if match[1] else names, depth)

        return re.sub(r"<(\$?)([a-z]+)>", hole, form)

    def expression(self, kind, names, depth):
        rng = self.rng
        if kind in CHOICES:
            return rng.choice(CHOICES[kind])
        if kind == "fstring":
            return self.fstring(names)
        if kind == "any":
            kind = rng.choice(SCALARS)
        elif kind != "result" and rng.random() < 0.01:
            kind = rng.choice(["int", "float", "bool", "maybe"])
        if kind != "result" and (depth <= 0 or rng.random() < 0.15):
            return self.leaf(kind, names)
        forms = re.split(r" \| |\n +", FORMS[kind].strip())
        if rng.random() < 0.12 and kind != "result":
            forms = [f"<{kind}> {word} <{kind}>" for word in ("if <any> else", "and", "or")]
        return f"({self.fill(rng.choice(forms), names, depth - 1)})"

    def fstring(self, names):
        kinds = self.rng.choices(list(SPECIFICATIONS), k=self.rng.randint(1, 3))
        fields = [self.leaf(kind, names) + self.rng.choice(SPECIFICATIONS[kind]) for kind in kinds]
        # Before 3.12 a field can hold no backslash, and not the quote that encloses it.
        return 'f"""' + "/".join("{" + field + "}" for field in fields if "\\" not in field) + '"""'

    def leaf(self, kind, names):
        rng, values = self.rng, self.values
        direct = [name for name, each in names.items() if each == kind]
        if direct and rng.random() < 0.75:
            return rng.choice(direct[-3:] if rng.random() < 0.5 else direct)
        derived = [
            _CONVERSIONS[each, kind].format(name)
            for name, each in names.items()
            if (each, kind) in _CONVERSIONS
        ]
        if derived and not direct and rng.random() < 0.8:
            return rng.choice(derived)
        constant = {
            "int": values.whole,
            "float": values.real,
            "str": values.text,
            "bool": lambda: rng.random() < 0.5,
            "maybe": lambda: rng.choice([None, 4]),
            "list": lambda: values.text().split(),
            "pair": lambda: (values.text(), values.whole()),
        }[kind]()
        finite = kind != "float" or math.isfinite(constant)
        return f"({constant!r})" if finite else f"float('{constant}')"


_CONVERSIONS = {
    ("str", "int"): "len({})",
    ("str", "float"): "(len({}) / 4)",
    ("str", "list"): "{}.split()",
    ("str", "bool"): "(' ' in {})",
    ("str", "maybe"): "PRICES.get({})",
    ("str", "pair"): "({}, 1)",
    ("int", "str"): "str({})",
    ("int", "float"): "({} * 0.5)",
    ("int", "bool"): "({} > 1)",
    ("int", "list"): "str({}).split('0')",
    ("float", "str"): "str({})",
    ("float", "int"): "int({})",
    ("float", "bool"): "({} > 1)",
    ("list", "str"): "{}[0]",
    ("list", "int"): "len({})",
}
