"""Reading and writing CSV."""

from flowmr.formats.protocols import FileFormat, FileOutput, TextOptions
from flowmr.io.files.compression import find_suffix
from flowmr.io.protocols import Source


class CsvFormat(FileFormat):
    name = "csv"
    suffixes = (".csv", ".tsv")
    text_cells = True

    def make_source(self, paths: list[str], options: TextOptions) -> Source:
        from flowmr.formats.csv.reader import CsvSource

        return CsvSource(paths, **options)

    def make_output(self, path: str, columns: list[str] | None = None) -> FileOutput:
        from flowmr.formats.csv.writer import CsvOutput

        return CsvOutput(names=columns, delimiter="\t" if find_suffix(path) == ".tsv" else ",")

    def make_empty_output(self, path: str, columns: list[str]) -> FileOutput:
        return self.make_output(path, columns)
