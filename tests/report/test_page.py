import re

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
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}
    row = int(better["romo_evidence"][0].split()[0])
    cells = re.search(rf"Logged row {row}<td>(.*)", page)[1].split("<td>")
    assert float(cells[0]) == pytest.approx(log[ATTACK][row], abs=0.01)
    with pytest.raises(ValueError, match="for these rows"):
        rf.write_report(model, log[:2], better, tmp_path / "r.html")


def test_many_suggestions_give_a_small_page_that_shows_the_weak_ones(model, poor, tmp_path):
    rows = pd.concat([poor] * 2000, ignore_index=True)
    better = pd.concat([model.improve(poor, fixed="load")] * 2000, ignore_index=True)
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
