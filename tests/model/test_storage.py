import contextlib
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import romo_fast as rf
from romo_fast.model.storage import checksum, described
from tests.conftest import QUICK

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.romo")
    return tmp_path / "m.romo"


def test_a_loaded_model_gives_identical_suggestions(model, saved, poor):
    loaded = rf.load(saved)
    assert loaded.improve(poor, fixed="load", n=2).equals(model.improve(poor, fixed="load", n=2))
    assert loaded.validation == model.validation and list(saved.parent.iterdir()) == [saved]


def test_a_model_that_doubts_what_it_learned_opens_again(tmp_path):
    x = np.random.default_rng(0).random((60, 3))
    model = rf.fit(x[:, :2], x[:, 2])
    assert "constant" in model.outcomes[0].blend.predictors
    model.save(tmp_path / "m.romo")
    for copy in rf.load(tmp_path / "m.romo"), pickle.loads(pickle.dumps(model)):
        assert copy.predict(x[:, :2]).tolist() == model.predict(x[:, :2]).tolist()


@pytest.mark.parametrize("name", ["format1", "format1-networks"])
def test_format_1_still_opens(name):
    rows = pd.read_csv(FIXTURES / f"{name}.csv", keep_default_na=False, na_values=[""])
    model = rf.load(FIXTURES / f"{name}.romo")
    np.testing.assert_allclose(model.predict(rows), rows["predicted"], atol=0.01)
    assert (model.improve(rows)["romo_gain"] > 0).all()


def test_a_cut_or_altered_file_is_refused_or_reads_the_same(saved, model, poor):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for length in (0, 7, 100, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short or corrupt"):
            rf.load(saved)
    header = 8 + int.from_bytes(whole[:8], "little")
    for position in (*rng.integers(header, size=200), *rng.integers(len(whole), size=20)):
        altered = bytearray(whole)
        altered[position] ^= 1 << rng.integers(8)
        saved.write_bytes(altered)
        with contextlib.suppress(ValueError):
            assert rf.load(saved).predict(poor).tolist() == model.predict(poor).tolist()


def test_a_newer_file_asks_for_an_upgrade(saved):
    with safe_open(saved, "pt") as file:
        metadata = file.metadata() | {"romo_fast": "4"}
    save_file(load_file(saved), saved.with_name("new.romo"), metadata)
    with pytest.raises(ValueError, match=r"format 4.*Upgrade"):
        rf.load(saved.with_name("new.romo"))


def load_altered(folder, alter):
    """Load the fixture with changes to its description, under a checksum that matches them."""
    with safe_open(FIXTURES / "format1.romo", "pt") as file:
        tree, tensors = (
            json.loads(file.metadata()["json"]),
            load_file(FIXTURES / "format1.romo"),
        )
    alter(tree)
    text = json.dumps(tree)
    metadata = {"romo_fast": "1", "json": text, "sha256": checksum(text, tensors)}
    save_file(tensors, folder / "m.romo", metadata)
    return rf.load(folder / "m.romo")


def test_nonsense_in_the_description_raises_only_value_errors(tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    nonsense = [None, "x", -1, 1024, 10**400, float("nan"), [], {}, [[1]], [16384] * 2]

    def alter(node):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        key = keys[rng.integers(len(keys))]
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            alter(node[key])
        else:
            node[key] = nonsense[rng.integers(len(nonsense))]

    for _ in range(300):
        try:
            outcomes.add(type(load_altered(tmp_path, alter)))
        except ValueError as error:
            outcomes.add("m.romo" in str(error))
    assert outcomes == {rf.Model, True}


def test_networks_larger_than_the_file_are_not_built(tmp_path):
    with pytest.raises(ValueError, match="corrupt") as refusal:
        load_altered(tmp_path, lambda model: model["settings"].update(hidden=[16384] * 2))
    assert "larger than the file" in str(refusal.value.__cause__)


def test_a_switch_stored_as_a_word_opens_as_it_was_fitted(tmp_path):
    model = load_altered(tmp_path, lambda model: model["settings"].update(standardize="no"))
    assert model.plan.networks.standardize is True


def test_a_method_that_is_not_registered_is_named(tmp_path):
    with pytest.raises(ValueError, match="needs the method 'mine'"):
        load_altered(tmp_path, lambda model: model["settings"].update(method="mine"))


def test_names_with_two_levels_survive(log, tmp_path):
    log = pd.concat({"plant": log}, axis=1)
    model = rf.fit(log, maximize=("plant", "yield"), ignore=[("plant", "purity")], **QUICK)
    model.save(tmp_path / "m.romo")
    assert rf.load(tmp_path / "m.romo").improve(log[:2]).equals(model.improve(log[:2]))


def test_every_name_in_a_file_is_documented(model, log):
    text = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text("utf-8")

    def names(node):
        if isinstance(node, list):
            return set().union(*map(names, node))
        if not isinstance(node, dict):
            return set()
        users = "settings", "weights", "aggregation", "originals", "process"
        return set(node).union(*(names(part) for name, part in node.items() if name not in users))

    small = rf.fit(log[:12], maximize="yield", adjust=["temp", "water"], fixed=[])
    x = np.random.default_rng(0).normal(size=(40, 30))
    additive, curved = rf.fit(x[:, :20], x[:, :20].sum(1)), rf.fit(x[:12, :2], x[:12, 0] ** 2)
    models = model, small, additive, curved, rf.load(FIXTURES / "format1.romo")
    used = set().union(*(names(described(one)) for one in models))
    assert {"constant", "linear", "quadratic", "product", "radial", "trees", "format1"} < used
    assert [name for name in used if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", ["format1", "format1-networks"])
def test_format_1_can_be_saved_again_but_cannot_propose(name, tmp_path):
    rows = pd.read_csv(FIXTURES / f"{name}.csv", keep_default_na=False, na_values=[""])
    (model := rf.load(FIXTURES / f"{name}.romo")).save(tmp_path / "m.romo")
    assert rf.load(tmp_path / "m.romo").predict(rows).tolist() == model.predict(rows).tolist()
    with pytest.raises(ValueError, match="Fit it again"):
        model.propose(2)


def test_format_2_still_opens_whole(tmp_path):
    log = pd.read_csv(FIXTURES / "format2.csv", keep_default_na=False, dtype={"run_id": str})
    rf.load(FIXTURES / "format2.romo").save(tmp_path / "m.romo")
    for model in map(rf.load, [FIXTURES / "format2.romo", tmp_path / "m.romo"]):
        np.testing.assert_allclose(model.predict(log), log["predicted"], atol=1e-3)
    better = model.improve(log.nsmallest(2, "yield"), constraints=["purity >= 0.5"])
    assert (better["romo_gain"] > 0).all() and (better["romo_predicted_purity"] > 0.5).all()
    assert len(model.propose(2, given={"load": 0.5})) == 2
