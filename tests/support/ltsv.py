"""LTSV: each line is a row, whose `label:value` fields have tabs between them."""

import re

from flowmr.batch import Batch
from flowmr.errors import InputError, OutputError
from flowmr.formats.protocols import FileFormat, FileOutput
from flowmr.formats.text.reader import TextInput
from flowmr.io.columns import to_columns
from flowmr.io.files.charset import Encoding
from flowmr.io.lines.source import LineSource
from flowmr.operators.records import objects


class LtsvInput(TextInput):
    def parse(self, segment, context, pushdown):
        for lines in super().parse(segment, context, pushdown):
            rows = []
            for line in lines.objects():
                fields = [field.split(":", 1) for field in line.split("\t")]
                if any(len(field) < 2 for field in fields):
                    yield Batch(rows, lines.origin)
                    raise InputError("a field has no label.", *lines.origin(len(rows)))
                rows.append(dict(fields))
            yield Batch(rows, lines.origin)


class LtsvOutput(FileOutput):
    action, extension = "write_ltsv", ".ltsv"

    def encode(self, records):
        labels, columns = to_columns(records)
        lines = []
        for row in zip(*map(objects, columns), strict=True):
            fields = [f"{k}:{v}" for k, v in zip(labels, row, strict=True) if v is not None]
            if not fields or re.search("[\t\r\n]", "".join(fields)) or ":" in "".join(labels):
                raise OutputError("LTSV has no empty row, and no way to escape its separators")
            lines.append("\t".join(fields) + "\n")
        return None, "".join(lines).encode()


class LtsvFormat(FileFormat):
    name, suffixes, text_cells = "ltsv", (".ltsv",), True

    def make_source(self, paths, options):
        encoding = options["encoding"]
        return LineSource("read_ltsv", paths, LtsvInput(Encoding.of(encoding)), encoding=encoding)

    def make_output(self, path):
        return LtsvOutput()
