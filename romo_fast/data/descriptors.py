"""Tables of numbers that describe a category's labels."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from romo_fast.data.columns import BLANK, as_numbers, level_codes
from romo_fast.data.patterns import with_keys_spelt_out
from romo_fast.data.schema import Schema
from romo_fast.io import as_table, find_column


def descriptor_tables(given: Any, columns: pd.Index) -> dict[Hashable, pd.DataFrame]:
    """By column, numbers indexed by label. The labels are a table's index, or its first column if
    that holds text or has the category's name."""
    if not isinstance(given, Mapping | None):
        raise ValueError("descriptors must be a dict of tables, with column names as its keys.")
    tables = {}
    for name, table in with_keys_spelt_out(given or {}, columns).items():
        name, table = find_column(name, columns), as_table(table)
        first = table.iloc[:, 0] if table.shape[1] else pd.Series()
        if first.name == name or (table.index.dtype.kind in "iu" and as_numbers(first) is None):
            table = table.set_index(first.name)
        numbers = [
            values for _, cells in table.items() if (values := as_numbers(cells)) is not None
        ]
        if not numbers or table.index.has_duplicates:
            raise ValueError(f"The descriptors of {name!r} need one row of numbers for each label.")
        tables[name] = pd.DataFrame(np.column_stack(numbers), table.index)
    return tables


def rows_by_level(schema: Schema, tables: dict[Hashable, pd.DataFrame]) -> dict[int, np.ndarray]:
    """By input, a row for each of its levels. The positions of a sequence share one table."""
    found = {}
    for name, table in tables.items():
        numbers = schema.learned.get(name, [])
        if not numbers or not schema.inputs[numbers[0]].categorical:
            raise ValueError(f"{name!r} has descriptors, so it must be a category that varies.")
        for number in numbers:
            column = schema.inputs[number]
            codes = level_codes(table.index.to_series(), column.levels)
            for code, level in enumerate(column.levels[: len(column.levels) - column.untried]):
                if code not in codes and level != BLANK:
                    raise ValueError(f"The descriptors of {name!r} have no row for {level!r}.")
            found[number] = np.full((len(column.levels), table.shape[1]), np.nan)
            found[number][codes[codes >= 0].astype(int)] = table.to_numpy()[codes >= 0]
    return found
