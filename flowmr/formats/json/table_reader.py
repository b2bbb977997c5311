"""The JSON files of `flowmr sql`, whose names and flags do not tell arrays from JSON Lines.

A row is an object, so a file that begins with an array cannot be a table in JSON Lines.
"""

from flowmr.formats.json.array_reader import JsonArrayInput
from flowmr.formats.json.layout import begins_with_array, find_multiline_value
from flowmr.formats.json.reader import JsonInput, JsonSource
from flowmr.formats.json.values import skip_byte_order_mark
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.lines.segments import LineParser


class _AnyJsonInput(JsonInput):
    def read_header(self, stream: ByteStream) -> LineParser:
        skip_byte_order_mark(stream, self.encoding)
        if begins_with_array(stream) or find_multiline_value(stream):
            return JsonArrayInput(self.encoding, self.bad_records).read_header(stream)
        return self


class JsonTableSource(JsonSource):
    """Checkpoints know it by the fingerprint of `read_jsonl`."""

    input_class = _AnyJsonInput
