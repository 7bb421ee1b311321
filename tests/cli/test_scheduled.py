"""A mobile network that nobody watches: calls through a day, and a refit at night."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd

import romo_fast as rf

NETWORK = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "network.py"))
snapshots, measured, imbalance, OFFSETS = (
    NETWORK[name] for name in ("snapshots", "measured", "imbalance", "OFFSETS")
)
QUICK = "--method grad --set members=2 --set hidden=32 --set epochs=25 --set steps=6"
CALL = "improve --model network.romo --rows now.csv --errors keep -o next.csv"
REFIT = "fit week.parquet day.csv --like network.romo -o network.romo"


def test_a_day_of_calls_and_a_nightly_refit(romo):
    rng, saved = np.random.default_rng(0), Path("network.romo")
    week = measured(snapshots(pd.date_range("2026-03-01", periods=336, freq="30min"), rng), rng)
    week.to_parquet("week.parquet")
    assert week.drop(columns=["time", "site", "imbalance"]).shape[1] == 180
    line = "fit week.parquet --minimize imbalance --adjust 'cio_*' --max-change 'cio_*=1'"
    assert romo(f"{line} --constraint 'sum(cio_0_*) <= 12' {QUICK} -o network.romo")[0] == 0

    def call(time, offsets, spoil=lambda rows: rows):
        rows = snapshots(pd.DatetimeIndex([time]), rng)
        rows[OFFSETS] = offsets
        spoil(rows.copy()).to_csv("now.csv", index=False)
        status, _, said = romo(CALL)
        answer = pd.read_csv("next.csv", keep_default_na=False, na_values={"cio_3_4": ""})
        served = (answer["romo_status"] == "ok").to_numpy()
        assert answer["site"].tolist() == rows["site"].tolist()
        rows.loc[served, OFFSETS] = answer.loc[served, OFFSETS].astype(int)
        assert abs(rows[OFFSETS].to_numpy() - offsets).max() <= 1
        assert (rows.loc[served].filter(like="cio_0_").sum(axis=1) <= 12).all()
        return rows, status, answer, said

    def bad_row(rows):
        return rows.assign(cio_3_4=rows["cio_3_4"].astype(object).mask(rows.index == 2, "ERR"))

    day, first = [], np.zeros((4, len(OFFSETS)), int)
    offsets = first
    for time in pd.date_range("2026-03-08", periods=12, freq="2h"):
        if time.hour == 2:
            rows, status, answer, said = call(time, offsets, bad_row)
            assert status == 3 and "1 of 4 rows cannot be served" in said
            assert "'cio_3_4'" in answer["romo_status"][2] and answer["romo_gain"][2] == ""
            others = [name for name in OFFSETS if name != "cio_3_4"]
            assert answer.loc[2, others].tolist() == rows.loc[2, others].tolist()
        elif time.hour == 20:
            rows, status, answer, said = call(time, offsets, lambda r: r.assign(noise_5=-60.0))
            assert status == 0 and "have left what the model has seen" in said
            assert answer["romo_unfamiliar"].str.startswith("'noise_5' is -60").all()
        else:
            rows, status, answer, said = call(time, offsets)
            assert status == 0 and "left what" not in said
        day.append(measured(rows, rng))
        offsets = rows[OFFSETS].to_numpy()
    day = pd.concat(day, ignore_index=True)
    untouched = day.assign(**dict.fromkeys(OFFSETS, 0))
    assert imbalance(day)[24:].mean() < 0.7 * imbalance(untouched)[24:].mean()

    good = saved.read_bytes()
    day.to_csv("day.csv", index=False)
    week.assign(imbalance=rng.permutation(week["imbalance"])).to_csv("shuffled.csv", index=False)
    assert "learned nothing" in romo("fit shuffled.csv --like network.romo -o network.romo")[0]
    day.assign(imbalance=rng.uniform(0, 60, len(day))).to_csv("noise.csv", index=False)
    assert "network.romo stays as it is" in romo(REFIT.replace("day.csv", "noise.csv"))[0]
    day.drop(columns="users_3").to_csv("cut.csv", index=False)
    assert "users_3" in romo(REFIT.replace("day.csv", "cut.csv"))[0]
    assert saved.read_bytes() == good

    status, out, _ = romo(REFIT)
    assert status == 0 and "On the 24 newest rows" in out
    assert rf.load(saved).validation.rows == len(week) + len(day)
    rows, status, *_ = call(pd.Timestamp("2026-03-09"), first)
    assert status == 0
    assert (imbalance(rows) < imbalance(rows.assign(**dict.fromkeys(OFFSETS, 0)))).all()


def test_exit_codes_tell_some_from_none(romo, model, log):
    model.save("network.romo")
    log[:2].assign(temp=[80, None]).to_csv("now.csv", index=False)
    assert romo(CALL)[0] == 0
    status, out, _ = romo(f"{CALL} --max-change temp=5 --report page.html")
    assert status == 3 and "Kept as it is: Row 1 has no value for 'temp'" in out
    assert Path("page.html").exists()
    assert "No row could be served" in romo(f"{CALL} --constraint 'load > 2' --fix load")[0]
    assert (pd.read_csv("next.csv")["romo_status"] != "ok").all()
    assert "no column 'tmp'" in romo(f"{CALL} --max-change tmp=5")[0]
    assert "its own goal" in romo("fit now.csv --like network.romo --fix load -o new.romo")[0]
    assert "would overwrite" in romo("fit now.csv next.csv --maximize yield -o next.csv")[0]
