"""Print the centres of K clusters of points.

    python examples/kmeans.py POINTS K

POINTS is a CSV file with the columns x and y.
"""

import math
import sys

import flowmr as fm

Point = tuple[float, float]


def first_centres(points: fm.Flow[Point], k: int) -> list[Point]:
    """Start far apart: each new centre is the point farthest from those already chosen."""
    centres = points.take(1)
    while len(centres) < k:
        centres += points.top(1, key=lambda point: min(math.dist(point, c) for c in centres))
    return centres


def move(centres: list[Point], points: fm.Flow[Point]) -> list[Point]:
    """Move each centre to the mean of the points that are nearest to it."""
    # The list reaches every worker with the function that names it: that is the broadcast.
    sums = (
        points.key_by(lambda point: min(centres, key=lambda centre: math.dist(point, centre)))
        .map_values(lambda point: (point[0], point[1], 1))
        .reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]))
    )
    return sorted((x / count, y / count) for x, y, count in sums.values())


def kmeans(points: fm.Flow[Point], k: int, rounds: int = 20) -> list[Point]:
    points = points.cache()
    centres = first_centres(points, k)
    for _ in range(rounds):
        before, centres = centres, move(centres, points)
        if all(math.dist(a, b) < 1e-9 for a, b in zip(before, centres, strict=False)):
            break
    return centres


if __name__ == "__main__":
    path, k = sys.argv[1:] if len(sys.argv) == 3 else sys.exit(__doc__)
    rows = fm.read_csv(path, types={"x": float, "y": float})
    for x, y in kmeans(rows.map(lambda row: (row["x"], row["y"])), int(k)):
        print(f"{x:.4f} {y:.4f}")
