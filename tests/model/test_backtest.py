import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast.data.schema import Roles
from romo_fast.model.fitting import Problem
from romo_fast.model.realized import Realized
from romo_fast.model.replay import Replay, order_of
from romo_fast.objectives.aims import Aim
from romo_fast.request.brief import Brief
from romo_fast.request.goals import goals_of
from romo_fast.space.rules import Predicted

MORE = Aim(Predicted(0), 1, None, None, None, None, 1.0)
QUICK = {"minimize": "loss", "fixed": "load", "gaussian_process": False}


def realized(measured, promised, conditions, aim=MORE):
    """The advice leads every row to a predicted 0."""
    count, none = len(measured), np.zeros(len(measured), int)
    designs, columns = np.zeros((count, 1)), (measured, -promised, 0 * promised)
    later = Replay(np.arange(count), none, none, designs, designs, *(c[:, None] for c in columns))
    return Realized(later, conditions, 0).gain(aim)


def plant(rows=240, slope=2.0):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.random((rows, 2)), columns=["load", "air"])
    return log.assign(loss=3 * log["load"] + slope * log["air"] + rng.normal(0, 0.1, rows))


@pytest.mark.parametrize("true_share", [1, 0.3, -0.5])
def test_the_gain_is_what_was_measured_and_not_what_was_promised(true_share):
    rng = np.random.default_rng(0)
    load = rng.normal(size=400)
    promised = rng.random(400) * 2 + (load > 0)  # and those rows score less, whatever is done
    measured = -true_share * promised - 2 * (load > 0) + rng.normal(0, 0.2, 400)
    gain, low, high = realized(measured, promised, load[:, None])
    assert gain == pytest.approx(true_share * promised.mean(), abs=0.15)
    assert low < true_share * promised.mean() < high and low * high > 0


def test_drift_alone_is_seldom_taken_for_a_gain():
    walks = np.random.default_rng(0).normal(size=(60, 2, 400)).cumsum(2)
    ends = [realized(score, habit - habit.min(), np.empty((400, 0)))[1] for score, habit in walks]
    assert np.mean(np.array(ends) > 0) <= 0.1


def test_a_promise_that_no_row_came_near_testing_is_not_confirmed():
    rng = np.random.default_rng(0)
    promised = 10 + rng.random(400)
    gain, low, _ = realized(-promised + rng.normal(0, 0.1, 400), promised, np.empty((400, 0)))
    assert gain == pytest.approx(10.5, rel=0.05) and low < 1


def test_a_backtest_finds_the_saving_in_the_later_rows():
    log = plant().set_axis([f"r{number}" for number in range(240)])
    result = rf.backtest(log, **QUICK)
    true = 2 * log["air"][120:].mean()
    assert result.gain == pytest.approx(true, rel=0.2) and 0 < result.low < true < result.high
    assert result.rows["measured"].equals(log["loss"][120:].rename("measured"))
    assert result.error < 0.2 and f"gains {result.gain:.3g}" in str(result)


def test_a_plant_that_changes_is_judged_by_its_later_rows():
    log = pd.concat([plant()[:200], plant(slope=0)[200:]])
    log["time"] = pd.date_range("2025-01-01", periods=240, freq="h")
    log["loss"] -= 2 * log["air"].where(log.index.to_series().between(120, 199), 0)
    result = rf.backtest(log.sample(frac=1, random_state=0), **QUICK)
    assert result.rows.index.tolist() == list(range(120, 240))
    assert result.promised > 0.4 and result.low <= 0 <= result.high < result.promised
    assert "cannot tell" in str(result)


def test_a_short_log_cannot_tell_and_rows_that_cannot_comply_are_skipped():
    log = plant(40)
    result = rf.backtest(log, **QUICK, constraints=["air >= 2 * load"])
    assert (
        result.rows.index.tolist() == log[20:].query(f"2 * load <= {log.air.max()}").index.tolist()
    )
    for short in result, rf.backtest(log[:11], **QUICK):
        assert np.isnan(short.gain) and short.low == -np.inf and "cannot tell" in str(short)
    with pytest.raises(ValueError, match="aer"):
        rf.backtest(log, **QUICK, bounds={"aer": (0, 1)})


def test_a_sorted_log_is_shuffled_and_groups_stay_whole():
    def order(log, **roles):
        return order_of(
            Problem.of(log, goals_of(log, None, "loss", None), Brief(Roles(None, **roles)))
        )

    log = plant(60)
    assert not order(log)[1] and order(log, order=False)[1] and order(log.sort_values("loss"))[1]
    rows, _ = order(log.assign(batch=log.index % 6), group="batch")
    assert (rows % 6).tolist() == np.arange(6).repeat(10).tolist()
