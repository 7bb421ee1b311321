"""Which rows of a table to improve."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch

from romo_fast.data.designs import to_table, to_values
from romo_fast.data.schema import Schema, listed
from romo_fast.io.frames import without_codes
from romo_fast.request.filters import numbers_of, where
lazy from romo_fast.model.model import Model


def matching(schema: Schema, rows: Any, conditions: Iterable[str] | str) -> pd.DataFrame:
    table = to_table(schema, rows)
    for text in listed(conditions):
        if (table := table[where(without_codes(table, schema.missing), text)]).empty:
            raise ValueError(f"No row meets {' and '.join(listed(conditions))!r}.")
    return table


def worst_rows(model: Model, table: pd.DataFrame, count: int) -> pd.DataFrame:
    """By the first goal: as measured if it is a numeric outcome, or else as predicted."""
    name = model.goals[0].name
    if name not in model.schema.measured or model.schema.measured[name].levels:
        values = model.predict(table)
    elif name in table:
        values = numbers_of(without_codes(table, model.schema.missing), name)
    else:
        raise ValueError(f"The rows have no {name!r} to find the worst by.")
    worth = model.aims[0].worth(torch.tensor(values, device="cpu")).numpy()
    return table.iloc[np.argsort(worth, kind="stable")[:count]]


def each_condition(schema: Schema, table: pd.DataFrame, free: np.ndarray) -> pd.DataFrame:
    """The first row with each combination of fixed values, less its adjustable columns."""
    conditions = pd.DataFrame(to_values(schema, table, free)).loc[:, ~free]
    given = {schema.inputs[number].source for number in conditions.columns}
    first = ~conditions.duplicated().to_numpy() if given else np.arange(len(table)) == 0
    return table.loc[first, [name for name in table.columns if name in given]]
