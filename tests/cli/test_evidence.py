import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from romo_fast.cli import app

GOAL = "log.csv --minimize loss --adjust air --fix load --set gaussian_process=false"


@pytest.fixture
def romo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((100, 2)).round(2), columns=["load", "air"])
    loss = 3 * log["load"] + 2 * log["air"] + rng.normal(0, 0.1, 100)
    log.assign(loss=loss.map("{:.2f} kW".format)).to_csv("log.csv", index=False)
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).output


def test_backtest(romo):
    assert "would have lowered loss (kW) by" in romo(f"backtest {GOAL} -o rows.csv")
    assert pd.read_csv("rows.csv")["romo_row"].tolist() == list(range(50, 100))


def test_each_gives_a_table_over_a_continuous_condition(romo, tmp_path):
    assert "Recommended settings" in romo(f"improve {GOAL} --each -o t.csv --report r.html")
    assert pd.read_csv("t.csv")["load"].tolist() == [0.2, 0.4, 0.6, 0.8, 1]
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "The table of settings" in page and "would have lowered loss (kW) by" in page
    romo(f"improve {GOAL.replace('--adjust air --fix load', '')} --grid load=0.1:0.3:0.1 -o t.csv")
    assert pd.read_csv("t.csv")["load"].tolist() == [0.1, 0.2, 0.3]


def test_a_page_draws_a_limit_and_sets_a_fluke_apart_from_the_gain(romo, tmp_path):
    pd.DataFrame({"load": [0.5], "air": [0.5], "loss": ["9 kW"]}).to_csv("r.csv", index=False)
    line = f"improve {GOAL} --rows r.csv --constraint 'loss >= 2' --report r.html --no-backtest"
    romo(line)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert '<path class="limit" d="M' in page and "the brackets may cross it" in page
    predicted = re.search(r"<td>Now<td>9<td>.*Now, predicted<td>≈ ([\d.]+)", page)[1]
    assert float(predicted) == pytest.approx(2.5, abs=0.1)
    assert re.search(r"In loss \(kW\) that is 6\.\d+ worse than predicted", page)


def test_a_report_on_proposals(romo, tmp_path):
    romo(f"propose {GOAL} -n 3 --given load=0.5 --report r.html")
    assert "loss (kW) is predicted at" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"backtest {GOAL} --model m.romo", "Leave out --model"),
        (f"improve {GOAL} --grid load --worst 2", "makes its own rows"),
        (f"improve {GOAL} --grid load=1:0:1", "LOW:HIGH:STEP"),
        (f"improve {GOAL} --constraint '3 <= loss <= 2'", "3 is above 2"),
        (f"improve {GOAL} --constraint 'loss < 1' --constraint '4 <= 2*loss'", "2 is above 1"),
        (
            "improve log.csv --minimize loss --constraint 'air > .9' --constraint 'load+air < .5'",
            "cannot meet 'load.air < .5', given 'air > .9'",
        ),
        (f"propose {GOAL} --report log.csv", "overwrite"),
    ],
)
def test_mistakes_are_named(romo, line, message):
    with pytest.raises(ValueError, match=message):
        romo(line)
