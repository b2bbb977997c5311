"""Word count on Ray. Each program starts a loopback cluster and warms its workers, untimed."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.cases.wordcount import without_bom
from perf.datasets import TEXT


@contextmanager
def running_cluster(task: BenchmarkTask) -> Iterator[None]:
    from flowmr.engines.ray.connection import RESOURCES, isolated_ray

    # Ray keeps sockets there, whose paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as logs, isolated_ray() as ray:
        ray.init(
            "local",
            num_cpus=task.cores,
            resources=RESOURCES,
            include_dashboard=False,
            _temp_dir=logs,
        )
        try:
            yield
        finally:
            ray.shutdown()


def warm(
    count: Callable[[list[str]], AnswerRows], task: BenchmarkTask, paths: list[str] | None = None
) -> AnswerRows:
    with open(task.input, "rb") as text, open(sample := task.output + ".txt", "wb") as head:
        head.writelines(text.readlines(1 << 20))
    for copy in (copies := [f"{sample}.{n}" for n in range(2 * task.cores)]):
        os.link(sample, copy)
    count(copies)
    with task.timed():
        return count(paths or [task.input])


def three_lambdas(paths: list[str]) -> AnswerRows:
    import flowmr as fm
    from examples.wordcount import count_words

    return count_words(fm.read_text(paths)).collect()


def on_ray(task: BenchmarkTask) -> AnswerRows:
    with running_cluster(task):
        return warm(three_lambdas, task)


def counted_in_arrow(files: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    contents = (text.as_py().replace(b"\r\n", b"\n") for text in files["bytes"])
    texts = pa.array([content[:-1].replace(b"\n", b" ") for content in contents])
    counts = pc.value_counts(pc.list_flatten(pc.split_pattern(texts, " ")))
    return pa.table({"word": counts.field("values").cast("string"), "n": counts.field("counts")})


def with_ray_data(paths: list[str]) -> AnswerRows:
    """Whole files beat its `read_text`, and its sort shuffle beats its default one."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.shuffle_strategy = ray.data.context.ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
    context.enable_progress_bars = False
    files = ray.data.read_binary_files(paths)
    counts = files.map_batches(counted_in_arrow, batch_format="pyarrow", batch_size=None)
    tables = ray.get(counts.groupby("word").sum("n").to_arrow_refs())
    return [row for table in tables for row in zip(*table.to_pydict().values(), strict=True)]


def ray_data(task: BenchmarkTask) -> AnswerRows:
    """Ray Data reads each file in one task, so the text is first cut into a file for each."""
    paths, size = [], os.path.getsize(task.input) // (2 * task.cores) + 1
    with open(task.input, "rb") as text:
        while data := text.read(size) + text.readline():
            paths.append(f"{task.output}.{len(paths)}.txt")
            with open(paths[-1], "wb") as part:
                part.write(data)
    with running_cluster(task):
        return without_bom(warm(with_ray_data, task, paths), task)


CASES = [
    Case(
        "cluster",
        "word count on a running Ray cluster, against Ray Data and the warm local engine",
        TEXT.part(1 / 6),
        flowmr(on_ray, engine="ray"),
        [
            Program("ray-data", ray_data, needs="ray", slow=True, speed=5),
            Program("local", partial(warm, three_lambdas), needs="flowmr", speed=1 / 2),
        ],
    )
]
