"""Hadoop Streaming word counts: the same scripts under flowmr, Hadoop, a shell and mrjob."""

import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import TEXT
from perf.hadoop import JARS, java_with_hadoop

SCRIPTS = Path(__file__).parent.parent / "scripts"
MAPPER, REDUCER, MRJOB = (
    [sys.executable, str(SCRIPTS / f"{name}.py")]
    for name in ("wordcount_mapper", "wordcount_reducer", "mrjob_wordcount")
)
PYTHON_SCRIPTS = {"mapper": MAPPER, "reducer": REDUCER}
ROLES = "mapper", "combiner", "reducer"


def counts_from(command: list[str], parts: Path, task: BenchmarkTask) -> AnswerRows:
    # Scripts that write a word at a time would otherwise measure the kernel's pipes.
    environment = {name: text for name, text in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with task.timed():
        subprocess.run(command, env=environment, check=True)
    paths = sorted(parts.glob("part-*"))
    lines = (line for part in paths for line in part.read_bytes().splitlines())
    return [line.decode().split("\t") for line in lines]


def streaming(commands: dict[str, list[str]], task: BenchmarkTask) -> AnswerRows:
    return run_job([sys.executable, "-m", "flowmr", "streaming"], commands, task)


def hadoop(commands: dict[str, list[str]], task: BenchmarkTask) -> AnswerRows:
    """Local mode at its best: a task on each core, one spill for each map task, and short polls."""
    settings = {
        "hadoop.tmp.dir": f"{task.output}.spill",
        "mapreduce.jobtracker.staging.root.dir": f"{task.output}.spill/staging",
        "fs.local.block.size": 1 << 40,
        "mapreduce.job.maps": task.cores,
        "mapreduce.local.map.tasks.maximum": task.cores,
        "mapreduce.local.reduce.tasks.maximum": task.cores,
        "mapreduce.task.io.sort.mb": 800 // task.cores,
        "mapreduce.map.sort.spill.percent": 1,
        "mapreduce.reduce.input.buffer.percent": 1,
        "mapreduce.client.completion.pollinterval": 20,
        "mapreduce.client.progressmonitor.pollinterval": 20,
    }
    command = [*java_with_hadoop(), "-Xms4g", "-Xmx4g", "-XX:+UseParallelGC"]
    command += ["org.apache.hadoop.streaming.HadoopStreaming"]
    command += [word for name, value in settings.items() for word in ("-D", f"{name}={value}")]
    return run_job(command, commands, task)


def run_job(client: list[str], commands: dict[str, list[str]], task: BenchmarkTask) -> AnswerRows:
    parts = Path(f"{task.output}.parts")
    command = [*client, "-numReduceTasks", str(task.cores)]
    command += ["-input", task.input, "-output", str(parts)]
    for role, words in commands.items():
        command += [f"-{role}", shlex.join(words)]
    return counts_from(command, parts, task)


def shell(task: BenchmarkTask) -> AnswerRows:
    parts = Path(f"{task.output}.parts")
    parts.mkdir()
    sort = ["env", "LC_ALL=C", "sort", "-S", "2G", f"--parallel={task.cores}"]
    pipeline = " | ".join(map(shlex.join, (["cat", task.input], MAPPER, sort, REDUCER)))
    script = f"{pipeline} > {shlex.quote(str(parts / 'part-00000'))}"
    return counts_from(["sh", "-c", script], parts, task)


def local_runner(task: BenchmarkTask) -> AnswerRows:
    parts = Path(f"{task.output}.parts")
    command = [*MRJOB, "--no-conf", "--runner=local", f"--num-cores={task.cores}"]
    command += ["--no-bootstrap-mrjob", f"--python-bin={sys.executable}"]
    return counts_from([*command, f"--output-dir={parts}", task.input], parts, task)


CASES = [
    Case(
        "streaming",
        "a Python mapper and reducer, beside cat | mapper | sort | reducer",
        TEXT.part(1 / 30),
        flowmr(partial(streaming, PYTHON_SCRIPTS)),
        [Program("shell", shell, speed=1.5)],
    ),
    Case(
        "streaming-hadoop",
        "the same scripts, beside Hadoop Streaming in local mode (run `make hadoop` first)",
        TEXT.part(1 / 30),
        flowmr(partial(streaming, PYTHON_SCRIPTS)),
        [Program("hadoop", partial(hadoop, PYTHON_SCRIPTS), needs=str(JARS), slow=True, speed=1)],
        exact=True,
    ),
    Case(
        "streaming-mrjob",
        "a job written with mrjob, beside its own local runner",
        TEXT.part(1 / 300),
        flowmr(partial(streaming, {role: [*MRJOB, f"--{role}"] for role in ROLES})),
        [Program("mrjob", local_runner, needs="mrjob", speed=1)],
    ),
]
