"""A job's `-D` properties. One that would change the result is either obeyed or refused."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from flowmr.errors import ConfigError
from flowmr.hadoop.substitution import substitute

# Each current name's deprecated form, which is also accepted and exported.
_DEPRECATED_NAMES = {
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.job.cache.files": "mapred.cache.files",
    "mapreduce.job.cache.archives": "mapred.cache.archives",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.output.group.comparator.class": "mapred.output.value.groupfn.class",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.partition": "mapred.task.partition",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.input.fileinputformat.inputdir": "mapred.input.dir",
    "mapreduce.input.fileinputformat.input.dir.recursive": "mapred.input.dir.recursive",
    "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
    "mapreduce.input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": (
        "key.value.separator.in.input.line"
    ),
    "mapreduce.input.linerecordreader.line.maxlength": "mapred.linerecordreader.maxlength",
    "mapreduce.output.fileoutputformat.outputdir": "mapred.output.dir",
    "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
    "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
}
_CURRENT_NAMES = {deprecated: current for current, deprecated in _DEPRECATED_NAMES.items()}

# The families of names that bear on what is read, compared or written.
_AFFECTS_RESULT = re.compile(
    r"(stream|textinputformat|aggregate)\..*|mapreduce\.(input|output|partition|fieldsel)\..*"
    r"|mapred(uce)?\.(.*\.class|(.*\.)?skip\..*|.*failures\.(max)?percent)"
    r"|mapreduce\.fileoutputcommitter\.marksuccessfuljobs|fs\.default(FS|\.name)"
)
# Those among them that only tune a cluster.
_HARMLESS = re.compile(
    r"stream\.(tmpdir|shipped\.hadoopstreaming|joindelay\.milli)"
    r"|mapreduce\.output\.fileoutputformat\.compress\.type"
    r"|mapreduce\.input\.fileinputformat\.(list-status\..*|split\.minsize\.per\..*)"
)


class Properties:
    """Remembers which names were read, so that the rest can be refused."""

    def __init__(self, assignments: Iterable[str]) -> None:
        self.values: dict[str, str] = {}
        self._read: set[str] = set()
        for assignment in assignments:
            name, equals, value = assignment.partition("=")
            if not (name := name.strip()) or not equals:
                raise ConfigError(f"-D needs name=value, not {assignment!r}")
            self.values[_CURRENT_NAMES.get(name, name)] = value

    def derive(self, name: str, value: object) -> None:
        """Set a property that follows from the rest of the job."""
        self._read.add(name)
        self.values[name] = str(value)

    def text(self, name: str, default: str = "") -> str:
        self._read.add(name)
        return self.expand(self.values.get(name, default))

    def expand(self, text: str) -> str:
        return expand(text, self.values)

    def number(self, name: str, default: int, least: int = 0) -> int:
        text = self.text(name, str(default)).strip()
        if not re.fullmatch(r"[-+]?[0-9]{1,19}", text) or int(text) < least:
            raise ConfigError(f"{name} must be a whole number, {least} or more, not {text!r}")
        return int(text)

    def switch(self, name: str, default: bool) -> bool:
        return self.choice(name, str(default).lower(), ("true", "false")) == "true"

    def choice(self, name: str, default: str, choices: Iterable[str]) -> str:
        """Case is ignored, and a Java class may be named with or without its package."""
        given, known = self.text(name, default), {each.lower(): each for each in choices}
        word = re.sub(r"^org\.apache\.hadoop\.([a-z]+\.)*", "", given.strip()).lower()
        if word not in known:
            supported = " or ".join(filter(None, known.values()))
            raise ConfigError(f"{name}={given} is not supported. It can be {supported}.")
        return known[word]

    def separator(self, name: str, *, cuts: bool = True) -> str:
        """A separator as raw text. One that `cuts` lines into fields must not be empty."""
        text = os.fsencode(self.text(name, "\t")).decode("latin-1")
        if re.search("[\r\n]", text) or (cuts and not text):
            raise ConfigError(f"{name} must be one or more characters, and no line end")
        return text

    def reject_unread(self) -> None:
        for name in sorted(self.values.keys() - self._read):
            if _AFFECTS_RESULT.fullmatch(name) and not _HARMLESS.fullmatch(name):
                raise ConfigError(
                    f"The property {name} is not supported, and leaving it out may change the "
                    "result. If this job does not need it, remove it."
                )


def expand(text: str, properties: Mapping[str, str]) -> str:
    return substitute(text, lambda name: properties.get(_CURRENT_NAMES.get(name, name)))


def to_variables(properties: Mapping[str, str], max_length: int | None) -> dict[str, str]:
    """Properties as the variables that a task sees."""
    return {
        re.sub("[^0-9A-Za-z]", "_", each): expand(value, properties)[:max_length]
        for name, value in properties.items()
        for each in (name, _DEPRECATED_NAMES.get(name, name))
    }


def parse_cmdenv(text: str) -> dict[str, str]:
    """Spaces divide assignments, and a word that is not one is dropped."""
    words = (word.partition("=") for word in text.split(" "))
    return {name: value for name, equals, value in words if name and equals}
