"""Reads an Arrow IPC stream, an IPC file or a Parquet file as our users would.

Checks that pyarrow, DuckDB and polars find the same records, then prints the schema
and the rows as one JSON object.
"""

# pyarrow ships no complete type information.
# mypy: disable-error-code="import-untyped"

import base64
import json
import sys
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

Row = tuple[Any, ...]


class Layout(NamedTuple):
    """What a layout calls the columns that all readers must agree on."""

    partition: str
    offset: str
    key: str
    value: str


META = Layout("__meta_partition", "__meta_offset", "__meta_key", "__value__")
RECORDS = Layout("partition", "offset", "key", "value")
SUFFIXES = (".arrows", ".arrow", ".parquet")


def read_with_pyarrow(path: Path) -> pa.Table:
    match path.suffix:
        case ".arrows":
            return pa.ipc.open_stream(path).read_all()
        case ".arrow":
            return pa.ipc.open_file(path).read_all()
        case _:
            return pq.read_table(path)


def read_with_polars(path: Path, layout: Layout) -> list[Row]:
    match path.suffix:
        case ".arrows":
            frame = pl.read_ipc_stream(path)
        case ".arrow":
            frame = pl.read_ipc(path)
        case _:
            frame = pl.read_parquet(path)
    return frame.select(*layout).rows()


def read_with_duckdb(path: Path, table: pa.Table, layout: Layout) -> list[Row]:
    """DuckDB reads IPC only with an extension, so it scans pyarrow's table instead."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    if path.suffix == ".parquet":
        source = database.read_parquet(str(path))
    else:
        source = database.from_arrow(table)
    # Kafka's timestamps can lie beyond DuckDB's. Every other column must load.
    names = [f.name for f in table.schema if not pa.types.is_timestamp(f.type)]
    source.select(quoted(names)).create("records")
    return database.table("records").select(quoted(list(layout))).fetchall()


def quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def check_kernels(table: pa.Table) -> None:
    """Some types pass validation and still fail in everyday operations."""
    count = table.num_rows
    filtered = table.filter(pa.array([n % 2 == 0 for n in range(count)], pa.bool_()))
    taken = table.take(pa.array(range(0, count, 2), pa.int64()))
    if not filtered.equals(taken):
        sys.exit("pyarrow's filter and take disagree")


def check_agreement(reader: str, rows: list[Row], expected: list[Row]) -> None:
    for number, (theirs, ours) in enumerate(zip_longest(rows, expected)):
        if theirs != ours:
            sys.exit(
                f"row {number}: {reader} has {theirs!r:.200}, pyarrow {ours!r:.200}"
            )


def plain_values(name: str, column: pa.ChunkedArray) -> list[Any]:
    # Python's datetime ends at the year 9999 and has no nanoseconds.
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    values: list[Any] = column.to_pylist()
    if name == "headers":
        return [row and [(h["key"], h["value"]) for h in row] for row in values]
    return values


def plain_rows(table: pa.Table) -> list[dict[str, Any]]:
    names = table.column_names
    columns = [plain_values(name, table[name]) for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def encode(value: bytes) -> str:
    return base64.b64encode(value).decode()


def main(path: Path) -> None:
    table = read_with_pyarrow(path)
    table.validate(full=True)
    check_kernels(table)

    layout = META if META.offset in table.column_names else RECORDS
    expected = list(zip(*(table[name].to_pylist() for name in layout), strict=True))
    check_agreement("DuckDB", read_with_duckdb(path, table, layout), expected)
    check_agreement("polars", read_with_polars(path, layout), expected)

    order = [(layout.partition, "ascending"), (layout.offset, "ascending")]
    schema = {field.name: str(field.type) for field in table.schema}
    rows = plain_rows(table.sort_by(order))
    print(json.dumps({"schema": schema, "rows": rows}, default=encode))


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].endswith(SUFFIXES):
        sys.exit(f"usage: readers.py FILE, whose name ends in {' or '.join(SUFFIXES)}")
    main(Path(sys.argv[1]))
