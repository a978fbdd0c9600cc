"""Parquet files."""

from pyarrow import parquet

from polytomy.data.files.file import File, reading_as
from polytomy.data.frames import arrow_source
from polytomy.data.request import Request, Source


def read_source(file: File, request: Request) -> Source:
    with reading_as("Parquet"), parquet.ParquetFile(file.path) as opened:
        return arrow_source(opened.schema_arrow, opened.read, opened.metadata.num_rows, request, from_file=True)
