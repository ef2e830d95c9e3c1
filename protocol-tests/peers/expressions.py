"""Prints, as JSON, what DuckDB makes of each expression for each row.

usage: expressions.py ARROW_FILE < JSON_LIST. A row on which an expression fails gives null.
"""

# pyarrow ships no complete type information.
# mypy: disable-error-code="import-untyped"

import json
import sys

import duckdb
from pyarrow import ipc


def main(path: str) -> None:
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "threads": 1}
    )
    database.from_arrow(ipc.open_file(path).read_all()).create("flow")
    count = len(database.sql("FROM flow").fetchall())

    def evaluate(expression: str, rows: range) -> list[str | None]:
        query = f"SELECT {expression} FROM (FROM flow LIMIT {len(rows)} OFFSET {rows.start})"
        try:
            return [row[0] for row in database.sql(query).fetchall()]
        except (duckdb.DataError, duckdb.InvalidInputException):
            if len(rows) == 1:
                return [None]
            half = len(rows) // 2
            return evaluate(expression, rows[:half]) + evaluate(expression, rows[half:])

    print(json.dumps([evaluate(it, range(count)) for it in json.load(sys.stdin)]))


if __name__ == "__main__":
    main(sys.argv[1])
