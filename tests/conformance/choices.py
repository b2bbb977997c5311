"""Random options and inputs. FLOWMR_EXAMPLES=50 tries fifty times as many, with fresh seeds."""

import json
import os
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

import flowmr as fm

SCALE = int(os.environ.get("FLOWMR_EXAMPLES", "1"))


def examples(count):
    return settings(
        max_examples=count * SCALE,
        derandomize=SCALE == 1,
        database=None,
        deadline=None,
        # Each try is a whole run, so shrinking would outlast the test's time limit.
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def any_options():
    """Every option that must not change a result."""
    return st.fixed_dictionaries(
        {
            "mappers": st.sampled_from([2, 1, 3, 5]),
            "reducers": st.sampled_from([2, 1, 3, 7]),
            "buffer": st.sampled_from([4096, 1, 2, 17]),
            "chunk_size": st.sampled_from(["32MB", 64, 257, "1KB"]),
            "reader": st.sampled_from(["parallel", "multiplex"]),
            "native": st.booleans(),
            "memory": st.sampled_from(["1GB", "64KB"]),
        }
    )


KEYS = {
    "ints": [0, 1, 2, -3, 2**40, 2**63],
    "words": ["", "a", "b", "naïve", "鯨", "a word longer than sixteen bytes"],
    "mixed": [None, 7, "7", 2.5, ("x", None), ("x", 1)],
    "many": list(range(100)),
}


@st.composite
def pairs(draw):
    """Up to a few hundred `(key, int)`. Now and then a value is too wide for a kernel."""
    keys = KEYS[draw(st.sampled_from(list(KEYS)))]
    count = draw(st.sampled_from([40, 200, 0, 1, 7]))
    values = [*range(-50, 50), *draw(st.sampled_from([[], [2**62, 2**63 - 1, -(2**70)]]))]
    rng = draw(st.randoms(use_true_random=True))
    return [(rng.choice(keys), rng.choice(values)) for _ in range(count)]


def _from_json_lines(records):
    Path("pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in records))
    return fm.read_jsonl("pairs.jsonl").map(
        lambda pair: (tuple(pair[0]) if isinstance(pair[0], list) else pair[0], pair[1])
    )


def _from_text_files(records):
    """Each line holds a value, and the number of its key."""
    keys = list(dict.fromkeys(key for key, _ in records))
    lines = [f"{keys.index(key)} {value}\n" for key, value in records]
    Path("pairs-2.txt").write_text("".join(lines[:10]))
    Path("pairs-10.txt").write_text("".join(lines[10:]))
    cells = fm.read_text("pairs-*.txt").map(str.split)
    return cells.map(lambda cell: (keys[int(cell[0])], int(cell[1])))


def sources():
    """Ways to make a flow of given pairs, for one action."""
    return st.sampled_from([fm.from_iterable, _from_text_files, _from_json_lines, _from_iterator])


def _from_iterator(records):
    return fm.from_iterable(iter(records))


def exactly(records, ordered=True):
    """A form in which 1, 1.0 and True differ, and order counts only if it is specified."""
    texts = [repr(record) for record in records]
    return texts if ordered else sorted(texts)
