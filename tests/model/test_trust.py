"""The numbers beside a suggestion are true, on awkward logs with a known truth."""

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from benchmarks.quality.fresh import twenty_rows
from benchmarks.quality.trust import drifting


def bowl(rows):
    return 1 - 3 * ((rows.a - 0.2 - 0.6 * rows.given) ** 2 + (rows.b - 0.35) ** 2).to_numpy()


def drawn(count, seed=0, names=("a", "b", "given")):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((count, len(names))), columns=list(names)), rng


def test_the_interval_and_the_gain_hold_for_searched_designs():
    covered, promised, gained, sure = [], 0, 0, []
    for seed in range(5):
        log, rng = drawn(60, seed)
        model = rf.fit(log.assign(y=bowl(log) + rng.normal(0, 0.2, 60)), maximize="y", seed=seed)
        better = model.improve(log[:30], fixed="given")
        fresh = bowl(better) + rng.normal(0, 0.2, (20, 30))
        covered.append(
            (better.romo_low.to_numpy() <= fresh) & (fresh <= better.romo_high.to_numpy())
        )
        gains = bowl(better) - bowl(log[:30])
        promised, gained = promised + better.romo_gain.sum(), gained + gains.sum()
        sure += [gains[better.romo_chance > 0.9] > 0]
    assert 0.83 < np.mean(covered) < 0.97 and 0.8 < gained / promised < 1.25
    assert np.concatenate(sure).mean() > 0.9


def test_an_idle_column_stays_as_it_is():
    log, rng = drawn(200, names=("a", "b", "given", "idle"))
    better = rf.fit(log, bowl(log) + rng.normal(0, 0.1, 200)).improve(log[:20], fixed="given")
    assert (better.idle == log.idle[:20]).mean() >= 0.9 and bowl(better).mean() > 0.95


def test_drift_alone_promises_next_to_nothing():
    walks = np.random.default_rng(0).normal(size=(300, 4)).cumsum(0)
    model = rf.fit(walks[:, :3], walks[:, 3])
    assert model.validation.held_out == "in blocks of time"
    assert model.improve(walks[::10, :3]).romo_gain.mean() < 0.2 * walks[:, 3].std()
    assert rf.fit(walks[:, :3], walks[:, 3], order=False).validation.held_out == "at random"


def test_a_group_is_held_out_whole_and_its_offset_is_no_effect():
    log, rng = drawn(160)
    batch = np.arange(160) % 16
    log = log.assign(batch=batch, b=rng.random(16)[batch] + rng.normal(0, 1e-3, 160))
    log["y"] = log.a + rng.normal(size=16)[batch]
    alone = rf.fit(log, maximize="y", ignore="batch", order=False).validation
    model = rf.fit(log, maximize="y", group="batch")
    assert model.validation.held_out == "by group" and model.validation.error > 2 * alone.error
    better = model.improve(log.nsmallest(10, "a"))
    assert (better.a > 0.9).all() and better.romo_gain.mean() == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("penalty", [-1000, -np.inf])
def test_failed_runs_are_kept_away_from(penalty, caplog):
    log, rng = drawn(120)
    log["y"] = np.where(log.a > 0.7, penalty, log.a - (log.b - 0.5) ** 2 + rng.normal(0, 0.02, 120))
    better = rf.fit(log, maximize="y").improve(log[:20], fixed="given")
    assert better.a.between(0.5, 0.71).all() and "failed runs" in caplog.text


def test_settings_over_decades_and_gaps_in_the_log():
    log, rng = drawn(150)
    log = log.assign(rate=10 ** (-6 * log.a), b=np.where(log.b < 0.4, 8, 40 + 30 * log.b))
    log["y"] = (
        -((np.log10(log.rate) + 4) ** 2) - ((log.b - 22) / 20) ** 2 + rng.normal(0, 0.05, 150)
    )
    better = rf.fit(log, maximize="y", ignore="a").improve(log.nsmallest(8, "y"), fixed="given")
    assert better.rate.between(5e-5, 2e-4).all() and better.b.isin(log.b).all()


def test_predictions_keep_to_the_possible_range():
    log, _ = drawn(60)
    for y, ranges in ((200 * bowl(log)).clip(0, 100), None), (log.a * 90 + 5, {"y": (None, 96)}):
        model = rf.fit(log.assign(y=y), maximize="y", ranges=ranges)
        better = model.improve(log[:9], bounds={"a": (0, 2)})
        assert better.romo_high.max() <= (96 if ranges else 100)
        assert ranges or model.predict(drawn(500, 1)[0]).min() == 0


def test_a_designed_experiment_of_13_runs_and_the_measured_score():
    axial = 1.41 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    x = np.vstack([[[1, 1], [1, -1], [-1, 1], [-1, -1]], axial, np.zeros((5, 2))])
    y = 80 - ((x - [0.6, -0.4]) ** 2).sum(1) + np.random.default_rng(0).normal(0, 0.1, 13)
    model = rf.fit(x, y)
    assert model.validation.learned
    np.testing.assert_allclose(model.improve(x[2:3])[[0, 1]], [[0.6, -0.4]], atol=0.3)
    same = model.improve(x[-1:], max_change={0: 0, 1: 0})
    assert same.romo_measured[0] == pytest.approx(y[8:].mean()) and same.romo_chance[0] == 0


def test_many_small_effects_are_all_found():
    rng = np.random.default_rng(0)
    letters, effects = rng.integers(4, size=(1200, 320)), rng.normal(size=(320, 4))
    dna = ["".join(row) for row in np.array(list("ACGT"))[letters]]
    log = pd.DataFrame({"dna": dna, "y": effects[np.arange(320), letters].sum(1)})
    best = rf.fit(log, maximize="y", sequences="dna").improve(log[:1]).dna[0]
    assert np.mean(np.array(list(best)) == np.array(list("ACGT"))[effects.argmax(1)]) > 0.9


def test_nearly_equal_measurements_on_a_rough_grid_leave_the_better_in_doubt():
    log = pd.DataFrame(np.mgrid[:8, :8].reshape(2, -1).T, columns=["a", "b"]).sample(
        frac=1, random_state=0
    )
    log["y"] = (log.a + log.b) / 4 + np.random.default_rng(0).normal(0, 0.4, 64)
    second, first = log.y.nlargest(2).index[::-1]
    log.loc[first, "y"] = log.y[second] + 0.1
    better = rf.fit(log, maximize="y").improve(log.loc[[second]])
    assert better.romo_measured[0] == log.y[first] and 0.5 < better.romo_chance[0] < 0.9


def test_the_best_of_twenty_rows_are_left_unharmed():
    problem = twenty_rows(0)
    best = problem.log.nlargest(2, "score")
    better = rf.fit(problem.log, maximize="score").improve(best, fixed="given")
    assert (problem.truth(better) > problem.truth(best) - 0.01).all()


def test_a_long_rough_grid_is_not_sure_of_a_slight_gain(monkeypatch, tmp_path):
    monkeypatch.setattr("romo_fast.learners.quirks.MOST_ROWS", 200)
    log = pd.DataFrame(np.mgrid[:16, :16].reshape(2, -1).T, columns=["a", "b"]).sample(
        frac=1, random_state=0
    )
    log["y"] = (log.a + log.b) / 4 + np.random.default_rng(0).normal(0, 0.5, 256)
    rf.fit(log, maximize="y").save(tmp_path / "m.romo")
    better = rf.load(tmp_path / "m.romo").improve(log.query("a == 14 and b == 14"))
    assert better.romo_gain[0] > 0.2 and 0.6 < better.romo_chance[0] < 0.9


def test_an_idle_column_is_not_moved_to_please_the_guard():
    log = drifting(0).log[:400]
    better = rf.fit(log, maximize="score").improve(log[::10], fixed="given")
    assert (better.idle1.to_numpy() == log.idle1[::10]).mean() >= 0.95


def test_a_long_sequence_gets_its_best_letters_from_shortlisted_moves():
    rng = np.random.default_rng(0)
    letters, effects = rng.integers(4, size=(500, 80)), rng.normal(size=(80, 4))
    log = pd.DataFrame({"dna": ["".join(row) for row in np.array(list("ACGT"))[letters]]})
    scores = effects[np.arange(80), letters].sum(1)
    model = rf.fit(log, scores, sequences="dna", gaussian_process=False)
    for found in model.improve(log[:3]).dna:
        assert effects[np.arange(80), ["ACGT".index(c) for c in found]].sum() > (
            0.98 * effects.max(1).sum()
        )
