"""Print the ten pages of highest PageRank.

    python examples/pagerank.py LINKS

Each line of LINKS names a page and a page that it links to, with white space between them.
"""

import sys
from operator import add

import flowmr as fm

DAMPING = 0.85


def parse(line: str) -> tuple[str, str]:
    source, target = line.split()
    return source, target


def pagerank(links: fm.Flow[tuple[str, str]], rounds: int = 20) -> fm.Flow[tuple[str, float]]:
    """Each page's rank. The ranks add up to one."""
    links = links.distinct().cache()
    # Every round reads these two, so they are computed once and kept.
    pages = links.keys().union(links.values()).distinct().map(lambda page: (page, 0.0)).cache()
    exits = links.join(links.count_by_key()).cache()  # (source, (target, links from the source))

    size = pages.count()
    ranks = pages.map_values(lambda _: 1 / size)
    for _ in range(rounds):
        received = (
            exits.join(ranks)
            .values()
            .map(lambda pair: (pair[0][0], DAMPING * pair[1] / pair[0][1]))
            .union(pages)
            .reduce_by_key(add)
            .cache()
        )
        # What no link carried, from damping and from dead ends, is shared among all pages.
        ranks = share_out(received, (1 - received.values().sum()) / size)
    return ranks


def share_out(ranks: fm.Flow[tuple[str, float]], share: float) -> fm.Flow[tuple[str, float]]:
    return ranks.map_values(lambda rank: rank + share)


if __name__ == "__main__":
    lines = fm.read_text(sys.argv[1:] or sys.exit(__doc__))
    links = lines.filter(lambda line: line.strip() != "" and not line.startswith("#")).map(parse)
    for page, rank in pagerank(links).top(10, key=lambda pair: pair[1]):
        print(f"{rank:.6f}  {page}")
