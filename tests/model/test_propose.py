"""The next trials, and the first."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

import romo_fast as rf
from tests.conftest import true_yield

BULK = pd.DataFrame({"bulk": np.arange(9.0)}, list("ABCDEFGHI"))


@pytest.fixture(scope="module")
def screen():
    """16 of 8 x 3 combinations. The ligand F, which is the best, was never tried."""
    grid = pd.MultiIndex.from_product([list("ABCDEGHI"), [20, 40, 60]], names=["ligand", "temp"])
    log = grid.to_frame(index=False).sample(16, random_state=0).reset_index(drop=True)
    return log.assign(solvent="DMF", y=log.temp / 10 - (BULK.bulk[log.ligand].to_numpy() - 5) ** 2)


def test_a_batch_is_new_distinct_good_and_within_its_limits(model, log):
    sheet = model.propose(12, given={"load": 0.5}, constraints="water + cement <= 120")
    inputs = [column.name for column in model.schema.inputs]
    assert len(sheet.drop_duplicates(inputs)) == 12 and sheet.merge(log, on=inputs).empty
    assert (sheet.load == 0.5).all() and (sheet.water + sheet.cement <= 120 + 1e-9).all()
    assert true_yield(sheet).max() > 17.5 and (sheet.site == "north").all()
    assert sheet["yield"].isna().all() and sheet.romo_chance.between(0, 1).all()


def test_all_that_is_left_is_returned_and_pending_trials_are_not(screen, caplog):
    levels = {"temp": [20, 40, 60]}
    waiting = rf.fit(screen, maximize="y").propose(3, levels=levels)
    model = rf.fit(pd.concat([screen, waiting]), maximize="y")
    rest = model.propose(1536, levels=levels | {"ligand": list("ABCDEGHI")})
    assert len(rest) == 5 and "Only 5 new designs" in caplog.text
    assert not pd.concat([screen, waiting, rest]).duplicated(["ligand", "temp"]).any()
    assert len(model.propose(99, levels=levels | {"ligand": list("ABCDEGHI")}, pending=[])) == 8


def test_descriptors_let_the_model_judge_a_label_that_was_never_logged(screen, tmp_path):
    rf.fit(screen, maximize="y", descriptors={"ligand": BULK}).save(tmp_path / "m.romo")
    model = rf.load(tmp_path / "m.romo")
    assert model.propose(1, levels={"ligand": list(BULK.index)}).ligand[0] == "F"
    assert "F" not in set(model.propose(9).ligand)
    described, unknown = model.predict({"ligand": ["F", "Z"], "temp": [60, 60]})
    assert described > unknown


def test_new_labels_and_new_values_of_a_constant(screen, caplog):
    sheet = rf.fit(screen, maximize="y").propose(
        4, levels={"ligand": "Z", "solvent": ["DMF", "THF"]}
    )
    assert set(sheet.ligand) == {"Z"} and sheet.solvent.value_counts().tolist() == [2, 2]
    assert (sheet.romo_support == 0).all() and "never logged as 'Z'" in caplog.text


def test_the_loop_needs_no_state_but_the_log(tmp_path):
    def measure(sheet):
        return sheet.assign(y=-((sheet.a - 0.3) ** 2) - (sheet.b - 0.7) ** 2)

    log = measure(rf.design(10, bounds={"a": (0, 1), "b": (0, 1)}))
    for _ in range(2):
        rf.write_table(rf.fit(log, maximize="y").propose(4), tmp_path / "sheet.csv")
        log = pd.concat([log, measure(rf.read_table(tmp_path / "sheet.csv"))], ignore_index=True)
    assert len(log) == 18 and log.y.max() > -0.001


def test_a_condition_must_be_given(screen):
    with pytest.raises(ValueError, match="'temp' is a condition"):
        rf.fit(screen, maximize="y", fixed="temp").propose(2)


def test_a_first_design_is_more_even_than_chance():
    bounds = {"a": (0, 1), "b": (0, 1), "rate": (1e-6, 1)}
    trials = rf.design(32, bounds=bounds, levels={"kind": ["p", "q"], "n": [1, 2, 4, 8]})
    chance = [qmc.discrepancy(np.random.default_rng(s).random((32, 2))) for s in range(20)]
    assert qmc.discrepancy(trials[["a", "b"]]) < min(chance) and 1e-4 < trials.rate.median() < 1e-2
    assert set(trials.kind.value_counts()) == {16} and set(trials.n.value_counts()) == {8}


def test_a_first_design_keeps_its_constraints(caplog):
    rules = ["a + b + c + d == 1", "nonzero(a, b, c, d) <= 2"]
    trials = rf.design(20, bounds=dict.fromkeys("abcd", (0, 1)), constraints=rules)
    np.testing.assert_allclose(trials.sum(axis=1), 1, 1e-10)
    assert len(trials.drop_duplicates()) == 20 and ((trials != 0).sum(axis=1) <= 2).all()
    few = rf.design(9, levels={"x": ["p", "q"], "y": [1, 2]}, constraints="x == p or y == 1")
    assert len(few) == 3 and "Only 3 new designs" in caplog.text
    with pytest.raises(ValueError, match="finite"):
        rf.design(3, bounds={"a": (0, None)})


def test_a_batch_around_a_known_best_is_no_row_of_replicates():
    rng = np.random.default_rng(0)
    x = rng.random((200, 2))
    model = rf.fit(x, -((x - 0.4) ** 2).sum(1) + rng.normal(0, 0.02, 200))
    trials = model.propose(6)[[0, 1]].to_numpy()
    assert np.sort(np.linalg.norm(trials[:, None] - trials, axis=2))[:, 1].min() > 0.02
