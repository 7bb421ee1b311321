import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import romo_fast as rf

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.romo")
    return tmp_path / "m.romo"


def test_a_loaded_model_gives_identical_suggestions(model, saved, poor):
    loaded = rf.load(saved)
    assert loaded.improve(poor, fixed="load", n=2).equals(model.improve(poor, fixed="load", n=2))
    assert loaded.validation == model.validation and list(saved.parent.iterdir()) == [saved]


def test_format_1_still_opens():
    rows = pd.read_csv(FIXTURES / "format1.csv", keep_default_na=False, na_values=[""])
    model = rf.load(FIXTURES / "format1.romo")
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
        metadata = file.metadata() | {"romo_fast": "2"}
    save_file(load_file(saved), saved.with_name("new.romo"), metadata)
    with pytest.raises(ValueError, match=r"format 2.*Upgrade"):
        rf.load(saved.with_name("new.romo"))


def test_a_full_disk_keeps_the_old_file(model, saved, monkeypatch):
    def half_written(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="No space"):
        model.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
