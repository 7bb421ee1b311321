import itertools

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal


def line(label, numbers, form="{:.2f}"):
    return ",".join([label, *map(form.format, numbers)]) + "\n"


def assert_skips(read, text, clean):
    with pytest.warns(UserWarning, match="Skipped the summary"):
        assert_frame_equal(read(text), clean)


@pytest.mark.parametrize("label", ["Total", "Moyenne", "合计", ""])
@pytest.mark.parametrize("statistic", ["sum", "mean", "median", "std", "max"])
def test_a_last_row_is_judged_by_its_numbers(read, log, statistic, label):
    summary = line(label, log.iloc[:, 1:].agg(statistic))
    assert_skips(read, log.to_csv(index=False) + summary, log)


def test_several_statistics(read, log):
    block = log.describe().to_csv(header=False, float_format="%.3f")
    assert_skips(read, log.to_csv(index=False) + "\n" + block, log)


def test_a_total_that_is_out_of_date_and_the_notes_below_it(read, log):
    footer = line("Gesamt", 1.05 * log.iloc[:, 1:].sum()) + "aim,2000,50,70\nsigned,,,\n"
    assert_skips(read, log.to_csv(index=False) + footer, log)


def test_a_total_above_the_data(read, log):
    names, body = log.to_csv(index=False).split("\n", 1)
    assert_skips(read, f"{names}\n{line('All', log.iloc[:, 1:].sum())}{body}", log)


@pytest.mark.parametrize("statistic", ["sum", "mean"])
def test_subtotals(read, log, statistic):
    text = log[:0].to_csv(index=False)
    for resin, group in log.groupby("resin"):
        text += group.to_csv(index=False, header=False)
        text += line(f"All {resin}", group.iloc[:, 1:].agg(statistic))
    assert_skips(read, text + line("All", log.iloc[:, 1:].agg(statistic)), log)


def test_a_label_among_run_numbers_and_a_total_of_one_column(read, log):
    log = log.assign(resin=range(len(log)))
    assert_skips(read, log.to_csv(index=False) + f"Summe,,,{log.gloss.sum():.2f}\n", log)


def test_sums_beside_means_with_no_label(read, log):
    log = log.drop(columns="resin")
    summary = f"{log.speed.sum()},{log.cure.mean():.1f},{log.gloss.mean():.2f}"
    assert_skips(read, log.to_csv(index=False) + summary, log)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scored", [False, True])
def test_planned_runs_are_no_summaries(read, scored):
    corners = list(itertools.product([100.25, 300.75], [0.125, 0.875], [1000, 5000]))
    grid = list(itertools.product(*[[1.25, 2.5, 5.75, 20.5]] * 5))
    for rows in [*corners, np.mean(corners, 0)], grid, [(1.25, 2.125, 7.5)] * 9:
        table = pd.DataFrame(rows).add_prefix("x")
        table = table.assign(y=table.sum(axis=1)) if scored else table
        assert len(read(table.to_csv(index=False))) == len(table)


@pytest.mark.filterwarnings("error")
def test_random_rows_are_no_summaries(read):
    random = np.random.default_rng(0)
    for _ in range(200):
        cells = random.normal(size=random.integers([3, 1], [40, 5])) * 10 ** random.integers(3)
        table = pd.DataFrame(cells.round(random.integers(3))).add_prefix("x")
        assert len(read(table.to_csv(index=False))) == len(table)
