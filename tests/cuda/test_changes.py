"""The CPU index's tests of adding, removing and masking, on the CUDA kernels."""

import numpy as np
import pytest
import torch

import romo_fast as rf
from romo_fast.retrieval import Index, cuda_index
from tests.retrieval import test_changes
from tests.retrieval.reference import assert_exact, draw

pytestmark = pytest.mark.usefixtures("pools_on_the_device")

test_exclude_with_a_mask = test_changes.test_exclude_with_a_mask_and_removed_rows
test_emptied = test_changes.test_an_index_can_be_emptied_and_filled_again
test_errors = test_changes.test_errors_name_their_cause_and_change_nothing


@pytest.mark.parametrize("seed", [0, 5, 10, 15])
def test_random_changes(seed, every_path, tmp_path):
    pytest.importorskip("safetensors")
    test_changes.assert_random_changes_are_exact(seed, tmp_path, most_rows=500, steps=12)


def test_rows_are_rebuilt_only_logarithmically_often(monkeypatch):
    pool, builds, spread = draw("gaussian", 80, 0, 4)[0], [], cuda_index.spread_of
    monkeypatch.setattr(cuda_index, "spread_of", lambda rows: builds.append(1) or spread(rows))
    with torch.inference_mode():
        index = rf.Index(pool[:39])
        index.add(pool[39:40])
    for row in pool[40:]:
        index.add(row[None])
    assert len(builds) == 3
    assert_exact(index, pool, pool[::9], 5)


@pytest.mark.parametrize("added", [1e30, 1 + 2**-40], ids=["far out", "float64"])
def test_rows_that_the_spare_room_cannot_hold(added, every_path):
    pool = np.concatenate([np.ones((99, 3)) + np.arange(99)[:, None] / 8, np.full((1, 3), added)])
    index = rf.Index(pool[:98], "euclidean")
    index.add(pool[98:99]), index.add(pool[99:])
    assert_exact(index, pool, pool[-2:], 2)


def test_bytes_give_way_where_they_are_too_coarse():
    assert "byte" in repr(rf.Index(draw("gaussian", 600, 0, 20)[0]))
    assert "int16" in repr(rf.Index(draw("gaussian", 300, 0, 1500)[0]))


def test_a_file_loads_onto_a_gpu(to_device, tmp_path):
    pytest.importorskip("safetensors")
    if to_device(0).device.type != "cuda":
        pytest.skip("the shim has no device to name")
    index = Index(np.eye(9))
    index.remove(0)
    index.save(tmp_path / "index")
    loaded = Index.load(tmp_path / "index", "cuda")
    assert "cuda" in repr(loaded) and loaded.search(np.eye(9)[4], 2)[1].tolist() == [4, 1]
