"""Builds a Streaming job's plan from a request, and runs it. Every check comes before any work."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flowmr.api.runner.last_run import last_run
from flowmr.api.runner.results import compute
from flowmr.config import precedence
from flowmr.config.options import Options
from flowmr.errors import ConfigError, OutputError
from flowmr.formats.text.writer import TextOutput
from flowmr.hadoop.commands import AGGREGATE, named_files, parse_command
from flowmr.hadoop.distributed_cache import prepare_links
from flowmr.hadoop.inputs import InputRules, local_path
from flowmr.hadoop.job import ORDER, Phase, StreamingJob
from flowmr.hadoop.key_fields import KeyComparator, KeyPartitioner
from flowmr.hadoop.lines import CombinedKeyRule, KeyRule
from flowmr.hadoop.properties import Properties
from flowmr.hadoop.task_process import CommandLauncher, expand_cmdenv
from flowmr.hadoop.tasks import HadoopShuffle, MapTasks, PartTasks
from flowmr.io.call_text import format_call
from flowmr.io.commit.file_sink import FileSink
from flowmr.io.files.filesystems import find_filesystem, is_url
from flowmr.operators.calls.function import Label
from flowmr.planning.logical.nodes import Apply, Node, Read, Shuffle

_INPUT_DIR = "mapreduce.input.fileinputformat.inputdir"
_OUTPUT = "mapreduce.output.fileoutputformat"
_CODECS = {"GzipCodec": ".gz", "BZip2Codec": ".bz2", "ZStandardCodec": ".zst"}
_MAX_REDUCERS = 10_000
# Large batches bundle more lines for each key, and send more to each reducer at once. As vectors a
# batch may take ten times its bytes, so each mapper's is limited to a small part of `memory`.
_SMALLEST_BATCH, _LARGEST_BATCH, _BATCH_MEMORY_DIVISOR = 32 << 10, 2 << 20, 128


class OutputExists(OutputError):
    pass


@dataclass(frozen=True)
class Request:
    inputs: Sequence[str]
    output: str
    mapper: str | None
    combiner: str | None
    reducer: str | None
    files: Sequence[str]
    archives: Sequence[str]
    variables: Mapping[str, str]
    # Each is "name=value".
    properties: Sequence[str]

    def fingerprint(self) -> str:
        """A job's digest includes this text, so checkpoint format 1 freezes it."""
        return format_call(
            "Request",
            inputs=self.inputs,
            output=self.output,
            mapper=self.mapper,
            combiner=self.combiner,
            reducer=self.reducer,
            files=self.files,
            archives=self.archives,
            variables=self.variables,
            properties=self.properties,
        )


def submit(request: Request) -> dict[str, int]:
    """Run a job, and give its counters."""
    options, properties = precedence.current_options(), Properties(request.properties)
    if options.engine == "ray":
        raise ConfigError(
            "Streaming jobs run on one machine, where their programs are. Use --engine local."
        )
    output = _check_output(properties.expand(request.output))
    reducers = _count_reducers(request, properties)
    patterns = [properties.text(_INPUT_DIR), *map(properties.expand, request.inputs)]
    inputs = InputRules.of(properties, options).source(patterns)
    properties.derive("mapreduce.job.maps", len(inputs.splits))
    properties.derive("mapreduce.job.reduces", reducers)
    properties.derive(_INPUT_DIR, ",".join(filter(None, patterns)))
    properties.derive(f"{_OUTPUT}.outputdir", output)
    with tempfile.TemporaryDirectory(prefix="flowmr-", dir=options.temp_dir) as scratch:
        launcher = _make_launcher(request, properties, options, scratch)
        job = _make_job(request, properties, launcher, reducers)
        sink = FileSink(f"-output {request.output}", output, True, _make_collector(job, properties))
        properties.reject_unread()
        node: Node = Read(inputs)
        node.call = ("streaming", request.fingerprint(), _script_times(request, launcher))
        node.call += _digest_substitutions(request, properties)
        # One row may hold megabytes of a key's lines, so a channel is full with a single batch.
        with precedence.options(reducers=reducers or None, buffer=1):
            compute(_add_shuffle(node, job) if reducers else node, sink)
    return last_run().counters


def _add_shuffle(inputs: Node, job: StreamingJob) -> Node:
    mapped = Apply(("mapper",), inputs, MapTasks(job))
    node = Shuffle(("shuffle",), Label("map"), HadoopShuffle(ORDER, []), mapped)
    node.divisible = False
    return node


def _count_reducers(request: Request, properties: Properties) -> int:
    count = 0 if request.reducer == "NONE" else properties.number("mapreduce.job.reduces", 1)
    if count > _MAX_REDUCERS:
        raise ConfigError(f"A job can have {_MAX_REDUCERS:,} reducers at most, not {count:,}")
    return count


def _make_launcher(
    request: Request, properties: Properties, options: Options, scratch: str
) -> CommandLauncher:
    files = [*request.files, properties.text("mapreduce.job.cache.files")]
    archives = [*request.archives, properties.text("mapreduce.job.cache.archives")]
    links = prepare_links(files, archives, scratch)
    max_length = properties.number("stream.jobconf.truncate.limit", -1, least=-1)
    return CommandLauncher(
        f"job_local{int(time.time())}_{os.getpid():04}",
        properties.values,
        request.variables,
        None if max_length < 0 else max_length,
        links and _named_files(request) | links,
        scratch,
        properties.switch("stream.non.zero.exit.is.failure", True),
        min(
            max(options.memory // (options.mappers * _BATCH_MEMORY_DIVISOR), _SMALLEST_BATCH),
            _LARGEST_BATCH,
        ),
    )


def _make_job(
    request: Request, properties: Properties, launcher: CommandLauncher, reducers: int
) -> StreamingJob:
    search_path = expand_cmdenv(request.variables, properties.values).get("PATH")

    def phase(role: str, text: str | None, side: str) -> Phase:
        for stream in ("input", "output"):
            properties.choice(f"stream.{side}.{stream}", "text", ["text"])
        return Phase(
            parse_command(role, text, launcher.links, search_path),
            properties.separator(f"stream.{side}.input.field.separator", cuts=False),
            KeyRule(
                properties.separator(f"stream.{side}.output.field.separator"),
                properties.number(f"stream.num.{side}.output.key.fields", 1, least=1),
            ),
        )

    aggregates = (request.reducer or "").lower() == "aggregate"
    runs_commands = reducers and not aggregates
    mapper = phase("mapper", request.mapper, "map")
    combiner = phase("combiner", request.combiner if runs_commands else None, "reduce")
    reducer = phase("reducer", request.reducer if runs_commands else None, "reduce")
    input_rule = _input_rule(properties)
    if input_rule and not mapper.command:
        # The identity passes on the input format's pairs, which are never lines to cut again.
        mapper, input_rule = replace(mapper, rule=input_rule), None
    if aggregates:
        reducer = Phase(AGGREGATE, "\r", KeyRule())  # No line holds a CR, so no key does.
    if combiner.input_separator == mapper.rule.separator == combiner.rule.separator:
        # Its output is partitioned and sorted again, so its keys need the mapper's fields.
        combiner = replace(
            combiner, rule=CombinedKeyRule(mapper.rule.separator, mapper.rule.fields)
        )
    return StreamingJob(
        launcher,
        input_rule,
        mapper,
        combiner,
        reducer,
        KeyPartitioner.of(properties, reducers),
        KeyComparator.of(properties),
        properties.separator("mapreduce.output.textoutputformat.separator", cuts=False),
    )


def _input_rule(properties: Properties) -> KeyRule | None:
    formats = "TextInputFormat", "KeyValueTextInputFormat"
    paired = properties.choice("mapred.input.format.class", formats[0], formats) == formats[1]
    ignores_key = str(not paired).lower()
    properties.choice("stream.map.input.ignoreKey", ignores_key, [ignores_key])
    separator = properties.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator")
    # Hadoop cuts at one byte: the lowest of the first character's code.
    character = os.fsdecode(separator.encode("latin-1"))[0]
    return KeyRule(chr(ord(character) & 0xFF)) if paired else None


def _make_collector(job: StreamingJob, properties: Properties) -> PartTasks:
    properties.choice("mapred.output.format.class", "TextOutputFormat", ["TextOutputFormat"])
    codec, suffix = f"{_OUTPUT}.compress.codec", ""
    properties.text(codec)
    if properties.switch(f"{_OUTPUT}.compress", False):
        suffix = _CODECS[properties.choice(codec, "DefaultCodec", _CODECS)]
    lazy = properties.switch("stream.lazy.output", False)
    return PartTasks("streaming", TextOutput(), suffix, numbered=True, job=job, lazy=lazy)


def _check_output(output: str) -> str:
    location = local_path(output)
    if is_url(location):
        system, path = find_filesystem(location)
        exists = system.exists(path)
    else:
        exists = os.path.lexists(location := os.path.abspath(os.path.expanduser(location)))
    if exists:
        raise OutputExists(f"The output {output} already exists. Remove it, or choose another.")
    return location


def _named_files(request: Request) -> dict[str, str]:
    return (
        named_files(request.mapper) | named_files(request.combiner) | named_files(request.reducer)
    )


def _digest_substitutions(request: Request, properties: Properties) -> tuple[str, ...]:
    """For the fingerprint, since `${env.X}` may change between runs. It is empty with no `${}`."""
    texts = [request.output, *request.variables.values(), *properties.values.values()]
    changed = [expanded for text in texts if (expanded := properties.expand(text)) != text]
    # A variable may hold a secret.
    return (hashlib.sha256(ascii(changed).encode()).hexdigest(),) if changed else ()


def _script_times(request: Request, launcher: CommandLauncher) -> list[tuple[str, int]]:
    """Modification times for the fingerprint, so that an edited script does not resume a run."""
    links = _named_files(request) | dict(launcher.links)
    files = ((name, path) for name, path in links.items() if os.path.isfile(path))
    return [
        (name, os.stat(path).st_mtime_ns) for name, path in files if launcher.scratch not in path
    ]
