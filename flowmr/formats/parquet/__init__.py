"""Reading and writing Parquet."""

from flowmr.formats.protocols import FileFormat, FileOutput, TextOptions
from flowmr.io.protocols import Source


class ParquetFormat(FileFormat):
    name = "parquet"
    suffixes = (".parquet", ".pq")

    def make_source(self, paths: list[str], options: TextOptions) -> Source:
        from flowmr.formats.parquet.reader import ParquetSource

        return ParquetSource(paths)

    def make_output(self, path: str) -> FileOutput:
        from flowmr.formats.parquet.writer import ParquetOutput

        return ParquetOutput()

    def make_empty_output(self, path: str, columns: list[str]) -> FileOutput | None:
        from flowmr.formats.parquet.writer import ParquetOutput

        # Standard output already holds a whole file with no columns, and cannot take a second.
        return None if path == "-" else ParquetOutput(schema=dict.fromkeys(columns, "null"))
