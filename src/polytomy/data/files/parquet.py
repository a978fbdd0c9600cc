"""Parquet files."""

from pathlib import Path

from polytomy.data.files.header import positions
from polytomy.data.files.request import Request, Table, reading_as
from polytomy.data.files.spelling import trimmed
from polytomy.errors import require


def read_table(path: Path, request: Request) -> Table:
    parquet = require("pyarrow.parquet", "files", "Reading a Parquet file")
    with reading_as("Parquet"), parquet.ParquetFile(path) as file:
        # pandas stores an unnamed index as a column.
        stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        names = [trimmed(name) for name in stored]
        wanted = positions(names, request)
        arrow = file.read([stored[position] for position in wanted])
        columns = {position: arrow[stored[position]].to_pandas() for position in wanted}
        return Table(names, columns, range(1, file.metadata.num_rows + 1), decimal=".")
