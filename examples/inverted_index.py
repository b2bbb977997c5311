"""Write, for each word in order, the files that hold it.

python examples/inverted_index.py books/ index.jsonl
"""

import re
import sys

import flowmr as fm

WORD = re.compile(r"\w+")


def build_index(lines: fm.Flow[tuple[str, str]]) -> fm.Flow[tuple[str, list[str]]]:
    """From (path, line) pairs to (word, paths) pairs."""
    return (
        lines.flat_map(lambda pair: [(word, pair[0]) for word in WORD.findall(pair[1].lower())])
        .distinct()
        .group_by_key()
        .map_values(sorted)
        .sort_by(lambda entry: entry[0])
    )


if __name__ == "__main__":
    source, target = sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__)
    index = build_index(fm.read_text(source, with_path=True))
    words = index.map(lambda entry: {"word": entry[0], "files": entry[1]}).write_jsonl(target)
    print(f"{words:,} words", file=sys.stderr)
