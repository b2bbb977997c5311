"""Print the ten most common words, with the actors and their channels written out.

python examples/wordcount_actors.py books/*.txt
"""

import sys
from collections import Counter

import flowmr as fm

Count = tuple[str, int]


class WordCount(fm.Job):
    """The default partitioner sends all the counts of one word to the same reducer."""

    async def map(self, inbox: fm.Inbox[str], out: fm.Outbox[Count]) -> None:
        # Counting before sending keeps the shuffle as small as the vocabulary.
        counts: Counter[str] = Counter()
        async for lines in inbox.batches():
            for line in lines:
                counts.update(line.split(" "))
        await out.send_all(counts.items())

    async def reduce(self, inbox: fm.Inbox[Count], out: fm.Outbox[Count]) -> None:
        totals: Counter[str] = Counter()
        async for word, count in inbox:
            totals[word] += count
        await out.send_all(totals.items())


if __name__ == "__main__":
    counts = fm.read_text(sys.argv[1:] or sys.exit(__doc__)).through(WordCount())
    for word, count in counts.top(10, key=lambda pair: pair[1]):
        print(f"{count:>12,}  {word!r}")
