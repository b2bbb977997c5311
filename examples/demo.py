"""Count the words in the sources of Python's standard library, and say how fast that went."""

import sysconfig
import time
from pathlib import Path

import flowmr as fm

# Installed packages are not the library, and its tests hold files that are not UTF-8 on purpose.
LEFT_OUT = {"site-packages", "dist-packages", "test", "tests"}

library = Path(sysconfig.get_path("stdlib"))
sources = [
    path for path in library.rglob("*.py") if LEFT_OUT.isdisjoint(path.relative_to(library).parts)
]
megabytes = sum(path.stat().st_size for path in sources) / 1e6

counts = (
    fm.read_text(sources)
    .flat_map(lambda line: line.split())
    .map(lambda word: (word, 1))
    .reduce_by_key(lambda a, b: a + b)
)


def timed_top_ten() -> tuple[list[tuple[str, int]], str]:
    start = time.perf_counter()
    top = counts.top(10, key=lambda pair: pair[1])
    seconds = time.perf_counter() - start
    return top, f"{seconds:.2f} s, {megabytes / seconds:,.0f} MB/s"


print(f"The most common words in {len(sources):,} files ({megabytes:.1f} MB) under {library}:\n")
top, cold = timed_top_ten()
for word, count in top:
    print(f"{count:>10,}  {word}")

_, warm = timed_top_ten()
print(f"\nStarting the workers and counting: {cold}")
print(f"Counting again with warm workers:  {warm}")
