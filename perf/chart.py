"""Draw flowmr's speed relative to each peer, from the results of `python -m perf --json`.

python -m perf.chart results.json [more.json ...] > docs/performance.svg
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from html import escape

import pyperf

WIDTH, LEFT, RIGHT, TOP, ROW = 820, 330, 60, 70, 20
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 } .case { font-weight: 600 } .note { fill: #59636e }
.faster { fill: #2f81d6 } .slower { fill: #d9822b }
.grid { stroke: #e1e4e8 } .even { stroke: #59636e } .target { stroke: #1f2328; stroke-width: 2 }
"""


@dataclass(frozen=True)
class Bar:
    case: str
    peer: str
    speed: float
    target: float | None


def read_bars(path: str) -> list[Bar]:
    results = [(each.get_metadata(), each.median()) for each in pyperf.BenchmarkSuite.load(path)]
    ours = {facts["case"]: seconds for facts, seconds in results if facts["role"] == "subject"}
    return [
        Bar(case, facts["program"], seconds / ours[case], facts.get("target_speed"))
        for facts, seconds in results
        if facts["role"] == "peer" and (case := facts["case"]) in ours
    ]


def draw(bars: list[Bar]) -> Iterator[str]:
    """The axis is logarithmic, so twice as fast and twice as slow are bars of one length."""
    powers = [math.log2(ratio) for bar in bars for ratio in (1, bar.speed, bar.target or 1)]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = TOP + ROW * len(bars)
    height = bottom + 30

    def x(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img">'
    yield f'<style>{STYLE}</style><rect width="{WIDTH}" height="{height}" fill="white"/>'
    yield _text(16, 26, "flowmr's speed as a multiple of each peer's", "title")
    yield _text(16, 46, "Right of 1x, flowmr is faster. A black tick marks a target.", "note")
    for ratio in (2.0**power for power in range(low, high + 1)):
        yield _upright(x(ratio), TOP - 4, bottom, "even" if ratio == 1 else "grid")
        yield _text(x(ratio), bottom + 16, f"{Fraction(ratio)}x", "note", "middle")
    for row, bar in enumerate(bars):
        y = TOP + ROW * row
        start, end = sorted([x(1), x(bar.speed)])
        if row == 0 or bars[row - 1].case != bar.case:
            yield _text(16, y + 13, bar.case, "case")
        yield _text(LEFT - 12, y + 13, bar.peer, "peer", "end")
        kind = "faster" if bar.speed >= 1 else "slower"
        length = round(end - start, 1)
        yield f'<rect class="{kind}" x="{start}" y="{y + 3}" width="{length}" height="12"/>'
        if bar.target:
            yield _upright(x(bar.target), y + 1, y + 17, "target")
        yield _text(max(end, x(bar.target or 1)) + 6, y + 13, f"{bar.speed:.3g}x", "ratio")
    yield "</svg>"


def _text(x: float, y: float, words: str, kind: str, anchor: str = "start") -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def _upright(x: float, top: float, bottom: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x}" x2="{x}" y1="{top}" y2="{bottom}"/>'


if __name__ == "__main__":
    bars = [bar for path in sys.argv[1:] or sys.exit(__doc__) for bar in read_bars(path)]
    print(*draw(bars or sys.exit("These results compare flowmr with no peer.")), sep="\n")
