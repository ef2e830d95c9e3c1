"""Reads a topic's folder of Parquet files with pyarrow, DuckDB and polars.

Does so again and again until stdin is closed, and fails if any of them finds an offset
twice. Then reads once more, and prints each partition and offset that all three find.
"""

# pyarrow ships no complete type information.
# mypy: disable-error-code="import-untyped"

import json
import select
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.dataset as ds

COLUMNS = ["partition", "offset"]
PAUSE_SECONDS = 2


def read(lake: Path) -> list[pl.DataFrame]:
    pattern = f"{lake}/*/*.parquet"
    table = ds.dataset(lake).to_table(columns=COLUMNS)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    frames = [
        pl.DataFrame(table),
        database.read_parquet(pattern).select('"partition", "offset"').pl(),
        pl.scan_parquet(pattern).select(COLUMNS).collect(),
    ]
    if any(frame.is_duplicated().any() for frame in frames):
        sys.exit("an offset is there twice")
    return [frame.sort(COLUMNS) for frame in frames]


def main(lake: Path) -> None:
    reads = 0
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        if any(lake.glob("*/*.parquet")):
            read(lake)
            reads += 1
    first, *others = read(lake)
    if not all(first.equals(other) for other in others):
        sys.exit("the readers disagree")
    print(json.dumps({"reads": reads, "offsets": first.rows()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
