"""Prints the rows of a DuckDB query as JSON, once pyarrow and polars have read every file.

usage: query.py FOLDER SQL, where the table `files` is the folder's Parquet.
"""

# pyarrow ships no complete type information.
# mypy: disable-error-code="import-untyped"

import json
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq


def main(folder: Path, query: str) -> None:
    for path in folder.glob("*.parquet"):
        table = pq.read_table(path)
        table.validate(full=True)
        if pl.read_parquet(path).height != table.num_rows:
            sys.exit("the readers disagree")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.read_parquet(f"{folder}/*.parquet", union_by_name=True).create("files")
    print(json.dumps(database.sql(query).fetchall(), default=str))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
