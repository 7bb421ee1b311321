import re

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from tests.conftest import QUICK

ATTACK = "<script>alert(1)</script>$\\x$"


def test_the_page_is_self_contained_and_escapes_text(log, tmp_path):
    log = log.rename(columns={"yield": ATTACK, "temp": f"t{ATTACK}"}).replace(
        {"ligand": {"B": ATTACK}}
    )
    model, rows = rf.fit(log, maximize=ATTACK, **QUICK), log[:3].set_axis([ATTACK] * 3)
    better = model.improve(rows, fixed="load")
    rf.write_report(model, rows, better, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page
    assert not re.search(r"src=|href=|url\(|@import", page)
    row = int(better["romo_evidence"][0].split()[0])
    cells = re.search(rf"Logged row {row}<td>(.*)", page)[1].split("<td>")
    assert float(cells[0]) == pytest.approx(log[ATTACK][row], abs=0.01)
    with pytest.raises(ValueError, match="for these rows"):
        rf.write_report(model, log[:2], better, tmp_path / "r.html")


def test_many_suggestions_give_a_small_page_that_shows_the_weak_ones(model, poor, tmp_path):
    rows = pd.concat([poor] * 2000, ignore_index=True)
    better = pd.concat([model.improve(poor, adjust=["temp", "hours"])] * 2000, ignore_index=True)
    better = better.assign(romo_row=rows.index, temp=better["temp"].mask(rows.index == 11_111, 900))
    rf.write_report(model, rows, better, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Row 11111" in page and "200 of 12,000" in page and len(page) < 1e6


def test_evidence_is_the_right_row_when_labels_repeat(log, tmp_path):
    pages = []
    for labels in (log.index, log.index % 7):
        model = rf.fit(log.set_axis(labels), maximize="yield", **QUICK)
        rf.write_report(model, log[:3], model.improve(log[:3]), tmp_path / "r.html")
        page = (tmp_path / "r.html").read_text("utf-8")
        pages.append(re.findall(r"Logged row \d+(.*)", page))
    assert len(pages[0]) == 15 and pages[0] == pages[1]


@pytest.fixture
def page(tmp_path):
    def written(*arguments, **options):
        rf.write_report(*arguments, tmp_path / "r.html", **options)
        text = (tmp_path / "r.html").read_text("utf-8").split("</style>")[1]
        assert not re.search(r"\b(nan|inf)\b", text)
        return text

    return written


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((80, 2)).round(3), columns=["air", "load"])
    log["dna"] = ["".join(letters) for letters in rng.choice(list("ACGT"), (80, 3))]
    log["NOx"] = (60 + 30 * log["air"] + 9 * ~log["dna"].str.startswith("G")).round(4)
    log["test"] = np.where(log["air"] + rng.normal(0, 0.1, 80) > 0.5, "pass", "fail")
    log.attrs["romo_units"] = {"NOx": "mg/m3"}
    return log


def fitted(log, **goal):
    return rf.fit(log, **goal, sequences="dna", fixed="load", gaussian_process=False)


def test_the_page_leads_with_the_answer_in_the_users_units_and_direction(small, page):
    model = fitted(small, minimize="NOx", ignore="test")
    rows = small.nlargest(1, "NOx")
    better = model.improve(rows)
    text = page(model, rows, better)
    said = re.search(r"<h1>NOx \(mg/m3\) falls from (\S+) to (\S+) \((\S+) to (\S+)\)", text)
    expected = [*model.predict(rows), *better.loc[0, ["romo_predicted", "romo_low", "romo_high"]]]
    assert list(map(float, said.groups())) == pytest.approx(expected, abs=0.051)
    assert f"<td>Now<td>{rows['NOx'].item()}<td>" in text and "Mutations of dna" in text
    assert re.search(r"<td>air<td>.*</span>-2\d\.\d", text)
    assert re.search(r"<td>[ACT]1(<td[^>]*>[^<]*){2}<td class=.better[^>]*>1<", text)


def test_a_saved_model_keeps_its_units_and_notices_others(small, page, tmp_path):
    log = small.drop(columns="test").assign(air=small["air"].astype(str) + " kg/s")
    log.to_csv(tmp_path / "log.csv", index=False)
    fitted(rf.read_table(tmp_path / "log.csv"), minimize="NOx").save(tmp_path / "m.romo")
    model, rows = rf.load(tmp_path / "m.romo"), small[:1]
    assert "<td>air (kg/s)" in page(model, rows, model.improve(rows))
    log.assign(air="2 lb/s").to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(UserWarning, match="'air' was read in lb/s, but .* in kg/s"):
        model.predict(rf.read_table(tmp_path / "rows.csv"))


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        ({"match": {"NOx": 70}, "ignore": "test"}, "for a target of 70"),
        ({"match": {"test": "pass"}, "ignore": "NOx"}, r"chance of test = pass rises from .*%"),
        ({"minimize": "NOx", "match": {"test": "pass"}}, "The trade-off"),
        ({"maximize": "2 * air", "outcomes": "NOx", "ignore": "test"}, r"<h1>2 \* air rises"),
    ],
)
def test_every_kind_of_goal_has_a_page_and_an_explanation(small, page, goal, expected):
    model, rows = fitted(small, **goal), small.nsmallest(2, "air")
    better = model.improve(rows, n=2)
    assert re.search(expected, page(model, rows, better))
    sums = model.explain(rows, better).sum(axis=1)
    assert sums.tolist() == pytest.approx(better["romo_gain"].tolist(), abs=1e-6)
    assert "The suggestions" in page(model, rows[["load"]], model.improve(rows[["load"]]))


def test_a_page_for_proposals(model, poor, page):
    sheet = model.propose(3, given={"load": 0.5})
    text = page(model, None, sheet[1:])
    assert "2 trials to maximize" in text and f"<td>{sheet['hours'][2]}<td>" in text
    with pytest.raises(ValueError, match="Give the rows"):
        page(model, None, model.improve(poor[:1]))


def test_a_backtest_of_several_goals_speaks_of_each(small, page):
    log = pd.concat([small, small.assign(load=1 - small["load"])], ignore_index=True)[:100]
    goal = {"minimize": "2 * air", "match": {"NOx": 65}, "outcomes": "test", "ignore": "dna"}
    goal |= {"fixed": "load", "gaussian_process": False}
    result, model = rf.backtest(log, **goal), rf.fit(log, **goal)
    text = page(model, log[:2], model.improve(log[:2]), backtest=result)
    assert result.gain == pytest.approx(result.promised) and "computed from the settings" in text
    assert "lowered the distance of NOx (mg/m3) from its target" in text
    assert result.others["test=pass"].gain < 0 and "chance of test = pass" in text
    with pytest.raises(ValueError, match="another goal"):
        page(fitted(small, minimize="NOx"), log[:2], model.improve(log[:2]), backtest=result)
