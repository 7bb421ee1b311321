import numpy as np
import pandas as pd
import pytest

from romo_fast.tasks import cio


@pytest.fixture(scope="module")
def task():
    return cio.load(0)


def loads(designs):
    return cio.cell_loads(designs.to_numpy())


def test_the_log_has_the_shape_of_the_papers(task):
    offsets = task.designs.drop(columns=task.fixed)
    assert task.designs.shape == (100_000, 138)
    assert offsets.shape[1] == 36
    assert all(name.startswith("offset") for name in offsets)
    assert (offsets.min(axis=None), offsets.max(axis=None)) == (-8, 8)
    assert (task.scores.min(), task.scores.max()) == (0, 100)
    assert (len(task.starts), task.budget) == (256, 10)
    assert "simulated stand-in" in task.note


def test_the_score_is_minus_the_variance_of_the_loads(task):
    rows = task.designs.head(200)
    scores = task.truth(rows[rows.columns[::-1]])
    np.testing.assert_allclose(scores, task.scores[:200])
    assert np.corrcoef(scores, loads(rows).var(axis=1))[0, 1] == pytest.approx(-1)


def test_attachment_matches_users_who_each_pick_the_strongest_cell():
    random = np.random.default_rng(0)
    strength, traffic = random.normal(-60, 5, (6, 6)), random.uniform(1, 4, (6, 6))
    users = 20_000
    served = np.zeros((6, 6))
    for area, side in np.ndindex(6, 6):
        heard = strength[area] + random.gumbel(0, cio.FADING_DB, (users, 6))
        heard[:, side] += cio.FACING_ADVANTAGE_DB
        np.add.at(served[area], heard.argmax(axis=1), traffic[area, side] / users)
    attached = cio.attached_traffic(strength, traffic)
    np.testing.assert_allclose(attached, served, atol=0.08)
    np.testing.assert_allclose(attached.sum(axis=1), traffic.sum(axis=1))


def test_an_offset_draws_load_to_its_cell_from_the_others(task):
    rows = task.designs.head(200)
    change = loads(rows.assign(offset_0_1=rows["offset_0_1"] + 3)) - loads(rows)
    assert (change[:, 1] > 0).all()
    assert (np.delete(change, 1, axis=1) < 0).all()


def test_load_grows_with_traffic_and_falls_with_bandwidth(task):
    rows = task.designs.head(200)
    for group, factor in [("traffic", 2), ("bandwidth", 0.5)]:
        doubled = rows.assign(**(2 * rows.filter(like=group)))
        np.testing.assert_allclose(loads(doubled), factor * loads(rows))


def test_identical_cells_carry_equal_loads():
    row = pd.Series(10.0, index=cio.COLUMNS)
    for area, cell in np.ndindex(6, 6):
        row[f"distance_{area}_{cell}"] = 200 + 100 * ((area - cell) % 6)
    assert np.ptp(loads(row.to_frame().T)) < 1e-12


def test_the_seed_decides_the_log(monkeypatch):
    monkeypatch.setattr(cio, "LOGGED_ROWS", 500)
    np.testing.assert_array_equal(cio.load(1).scores, cio.load(1).scores)
    assert not cio.load(1).designs.equals(cio.load(2).designs)
