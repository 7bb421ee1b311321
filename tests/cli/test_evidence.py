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


def test_a_report_on_proposals(romo, tmp_path):
    romo(f"propose {GOAL} -n 3 --given load=0.5 --report r.html")
    assert "loss (kW) is predicted at" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"backtest {GOAL} --model m.romo", "Leave out --model"),
        (f"improve {GOAL} --grid load --worst 2", "makes its own rows"),
        (f"improve {GOAL} --grid load=1:0:1", "LOW:HIGH:STEP"),
        (f"propose {GOAL} --report log.csv", "overwrite"),
    ],
)
def test_mistakes_are_named(romo, line, message):
    with pytest.raises(ValueError, match=message):
        romo(line)
