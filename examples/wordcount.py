"""Print the ten most common words.

python examples/wordcount.py books/*.txt
"""

import sys

import flowmr as fm


def count_words(lines: fm.Flow[str]) -> fm.Flow[tuple[str, int]]:
    return (
        lines.flat_map(lambda line: line.split(" "))
        .map(lambda word: (word, 1))
        .reduce_by_key(lambda a, b: a + b)
    )


if __name__ == "__main__":
    counts = count_words(fm.read_text(sys.argv[1:] or sys.exit(__doc__)))
    for word, count in counts.top(10, key=lambda pair: pair[1]):
        print(f"{count:>12,}  {word!r}")
