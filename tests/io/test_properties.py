"""Seeded random files. Set ROMO_FUZZ to a number of rounds for a longer search."""

import os
import random

import numpy as np
import pandas as pd
import pytest

from romo_fast.io import as_times, csv_text

ROUNDS = int(os.environ.get("ROMO_FUZZ", "150"))
WORDS = ["XPhos", "a b", "x,y", "p;q", 'say "hi"', "two\n# lines", "# 1", "=A1", "-OH", "µ", "a|b"]
SCRAPS = [
    *',;\t |"\n\r#.-%$0e\0',
    "  ",
    "\n\n",
    "1,234",
    "1.10",
    " kg",
    "Total",
    "n/a",
    "10:30",
    "\ufeff",
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def random_table(seed):
    numbers = np.random.default_rng(seed)
    rows = numbers.choice([2, 5, 30, 130])
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers.integers(10**8, size=rows), "s")
    kinds = [
        lambda: numbers.normal(size=rows) * 10.0 ** numbers.integers(-20, 20),
        lambda: numbers.uniform(0, 500, rows).round(numbers.integers(3)),
        lambda: np.where(numbers.random(rows) < 0.3, np.nan, numbers.random(rows)),
        lambda: numbers.integers(-50, 5000, rows),
        lambda: numbers.random(rows) < 0.5,
        lambda: numbers.choice(WORDS, rows),
        lambda: days.strftime(["%F %T", "%d %m %Y %H:%M", "%b %d, %Y", "%T"][seed % 4]),
    ]
    picks = numbers.integers(len(kinds), size=numbers.integers(1, 6))
    columns = {f"c{at}": kinds[pick]() for at, pick in enumerate(picks)}
    return pd.DataFrame(columns | {"y": numbers.normal(size=rows)})


def test_what_is_written_reads_back(read):
    for seed in range(ROUNDS):
        table = random_table(seed)
        found = read(csv_text(table, random.Random(seed).choice(",\t;|")))
        pd.testing.assert_frame_equal(found, table, check_exact=True, obj=f"seed {seed}")


def test_a_damaged_file_is_read_or_refused(read):
    for seed in range(ROUNDS):
        choose, table = random.Random(seed), random_table(seed)
        name = choose.choice(["log.csv"] * 5 + ["log.jsonl"])
        text = table.to_csv(index=False, sep=choose.choice(",\t; "))
        text = text if name == "log.csv" else table.to_json(orient="records", lines=True)
        for _ in range(choose.randrange(1, 6)):
            at = choose.randrange(choose.choice([30, len(text) + 1]))
            text = text[:at] + choose.choice(SCRAPS) + text[at + choose.choice([0, 1, 9, 9999]) :]
        found = pd.DataFrame()
        try:
            found = read(text, name)
        except ValueError as error:
            reason = str(error).split(". ", 1)[1]
            assert reason[0].isupper(), f"seed {seed} passes on a library's message: {reason}"
        for _, column in found.items():
            as_times(column)
