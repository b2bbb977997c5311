"""Print the number of triangles in an undirected graph.

    python examples/triangles.py EDGES

Each line of EDGES holds two node numbers, with a comma, a tab or spaces between them. An edge may
appear in one direction or in both. Blank lines, # comments and further columns are passed over.
"""

import sys

import flowmr as fm

Edge = tuple[int, int]
Node = tuple[int, int]  # its number and its degree


def parse(line: str) -> Edge:
    fields = line.replace(",", " ").split()
    a, b = int(fields[0]), int(fields[1])
    return min(a, b), max(a, b)


def read_edges(lines: fm.Flow[str]) -> fm.Flow[Edge]:
    """Each edge once, with the smaller number first."""
    return (
        lines.map(str.strip)
        .filter(lambda line: line != "" and not line.startswith("#"))
        .map(parse)
        .filter(lambda edge: edge[0] != edge[1])
        .distinct()
    )


def orient(edges: fm.Flow[Edge]) -> fm.Flow[Edge]:
    """Point each edge at its busier end, so that even a hub has few edges leaving it."""
    degrees = edges.keys().union(edges.values()).frequencies()

    def turn(joined: tuple[int, tuple[int, int]]) -> tuple[int, Node]:
        a, (b, degree_a) = joined
        return b, (a, degree_a)

    def point(joined: tuple[int, tuple[Node, int]]) -> Edge:
        b, ((a, degree_a), degree_b) = joined
        return (a, b) if degree_a <= degree_b else (b, a)

    return edges.join(degrees).map(turn).join(degrees).map(point)


def count_triangles(edges: fm.Flow[Edge]) -> int:
    """A triangle has one corner that two arrows leave; its third edge joins their tips."""
    arrows = orient(edges)
    tips = arrows.join(arrows).values().filter(lambda pair: pair[0] < pair[1])
    return (
        tips.map(lambda pair: (pair, 1)).join(edges.map(lambda edge: (edge, 1)), how="semi").count()
    )


if __name__ == "__main__":
    print(count_triangles(read_edges(fm.read_text(sys.argv[1:] or sys.exit(__doc__)))))
