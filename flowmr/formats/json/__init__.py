"""Reading and writing JSON Lines, and reading JSON arrays."""

from flowmr.formats.protocols import FileFormat, FileOutput, TextOptions
from flowmr.io.protocols import Source


class JsonFormat(FileFormat):
    name = "jsonl"
    other_input_names = ("json",)
    suffixes = (".jsonl", ".ndjson", ".json")

    def make_source(self, paths: list[str], options: TextOptions) -> Source:
        from flowmr.formats.json.table_reader import JsonTableSource

        return JsonTableSource(paths, encoding=options["encoding"])

    def make_output(self, path: str) -> FileOutput:
        from flowmr.formats.json.writer import JsonOutput

        return JsonOutput()
