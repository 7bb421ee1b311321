"""Adding, removing and masking rows, and keeping an index in a file."""

import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import romo_fast as rf
from romo_fast.retrieval import cpu_index, index_file
from tests.retrieval.reference import (
    DATA,
    SIMILARITIES,
    assert_exact,
    draw,
    keys,
)

every_instruction_set = pytest.mark.usefixtures("instruction_set")


@every_instruction_set
@pytest.mark.parametrize("seed", range(16))
def test_random_changes_masks_and_searches_match_a_float64_scan(seed, tmp_path):
    assert_random_changes_are_exact(seed, tmp_path, most_rows=3000, steps=30)


def assert_random_changes_are_exact(seed, tmp_path, most_rows, steps):
    rng = np.random.default_rng(seed)
    similarity, width = [*SIMILARITIES, "euclidean"][seed % 4], [2, 5, 33, 70][seed // 4]
    dtype = rng.choice([np.float32, np.float64])
    rows = DATA[rng.choice(list(DATA))](rng, 20_000, width).astype(dtype)
    present = np.arange(len(rows)) < rng.integers(1, most_rows)
    index = rf.Index(rows[present], similarity)
    view = index.tracking()
    for _ in range(steps):
        count, end = int(np.exp(rng.uniform(0, 6.3))), index.next_id
        match rng.choice(["add", "remove", "reload"], p=[0.45, 0.45, 0.1]):
            case "add":
                present[index.add(rows[end : end + count])] = True
            case "remove":
                gone = rng.permutation(np.flatnonzero(present))[:count]
                index.remove(gone)
                present[gone] = False
            case "reload":
                index.save(tmp_path / "index")
                index = rf.Index.load(tmp_path / "index")
                view = index.tracking()
        assert len(index) == present.sum()
        allow = rng.random(index.next_id) < rng.choice([0.003, 0.05, 0.4, 0.9])
        for searched, mask in [(index, allow), (view, None)]:
            allowed = present[: index.next_id] & (True if mask is None else mask)
            if most := min(allowed.sum(), rng.choice([3, 20, 200])):
                queries, k = rows[-rng.choice([1, 3, 30]) :], int(rng.integers(1, most + 1))
                answer = searched.search(queries, k, allow=mask)
                assert_exact(index, rows[: index.next_id], queries, k, answer, allowed)


@every_instruction_set
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("width", [3, 20])
def test_copies_of_a_row_tie_by_id_across_parts(similarity, width):
    pool, queries = draw("gaussian", 6000, 50, width)
    index = rf.Index(pool, similarity)
    for count in (900, 100):
        index.add(pool[:count])
    assert repr(index).count("+") == 2
    at_once = rf.Index(np.concatenate([pool, pool[:900], pool[:100]]), similarity, index.sigma)
    np.testing.assert_equal(index.search(queries, 30), at_once.search(queries, 30))


@every_instruction_set
@pytest.mark.parametrize(("kind", "width"), [("gaussian", 2), ("gaussian", 40), ("low rank", 96)])
@pytest.mark.parametrize("share", [0.002, 0.05, 0.3, 0.95])
def test_a_mask_answers_as_an_index_of_its_rows(kind, width, share):
    pool, queries = draw(kind, 9000, 200, width)
    allow = np.random.default_rng(0).random(len(pool)) < share
    index = rf.Index(pool, "euclidean")
    scores, places = rf.Index(pool[allow], "euclidean").search(queries, 7)
    for count in (1, 200):
        wanted = scores[:count], np.flatnonzero(allow)[places[:count]]
        np.testing.assert_equal(index.search(queries[:count], 7, allow=allow), wanted)


def test_rows_are_rebuilt_only_logarithmically_often(monkeypatch):
    pool, built, build = draw("gaussian", 30_000, 0, 4)[0], [], cpu_index.core.Index
    index = rf.Index(pool[:28_000])
    monkeypatch.setattr(cpu_index.core, "Index", lambda *a: built.append(len(a[0])) or build(*a))
    for number in range(2000):
        index.add(pool[28_000 + number, None])
        index.remove([number])
    assert sum(built) < 2000 * cpu_index.SMALL and repr(index).count("+") < 5
    index.remove(range(2000, 25_000))
    assert index.nbytes < 1.5 * rf.Index(pool[25_000:]).nbytes


@pytest.mark.parametrize("width", [3, 40])
def test_searching_threads_see_each_change_whole(width):
    pool = draw("gaussian", 3000, 0, width)[0]
    index, spot, done = rf.Index(pool, "euclidean"), np.full((1, width), 50), threading.Event()

    def change():
        for _ in range(100):
            index.remove(index.add(spot.repeat(8, 0)))

    def count_at_the_spot():
        seen = {0}
        while not done.is_set():
            seen.add(int((index.search(spot, 20)[0] == 0).sum()))
        return seen

    with ThreadPoolExecutor(4) as threads:
        readers = [threads.submit(count_at_the_spot) for _ in range(2)]
        try:
            for writer in [threads.submit(change) for _ in range(2)]:
                writer.result()
        finally:
            done.set()
    assert set.union(*(reader.result() for reader in readers)) <= {0, 8, 16}
    assert (len(index), index.next_id) == (3000, 4600)


def test_exclude_with_a_mask_and_removed_rows():
    pool = draw("gaussian", 300, 0, 5)[0]
    index, allow = rf.Index(pool), torch.arange(300) % 2 == 0
    index.remove(torch.tensor([0, 2, 2]))
    true_keys = np.where(allow & (torch.arange(300) > 2), keys(pool, pool[:9], "rbf"), np.inf)
    np.fill_diagonal(true_keys, np.inf)
    ids = index.search(pool[:9], 4, exclude=range(9), allow=allow)[1]
    np.testing.assert_array_equal(ids, true_keys.argsort(1)[:, :4])


def test_an_index_can_be_emptied_and_filled_again():
    index = rf.Index(np.eye(3))
    index.remove([0, 1, 2])
    index = pickle.loads(pickle.dumps(index))
    with pytest.raises(ValueError, match="pool size of 0 rows"):
        index.search(np.eye(3), 1)
    assert index.add(np.empty((0, 3))).tolist() == []
    assert index.add(torch.eye(3)).tolist() == index.search(np.eye(3), 1)[1][:, 0].tolist()
    assert index.next_id == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add(np.ones(3)), "2-D with the pool's width of 3"),
        (lambda index: index.add([[0, 0, 0], [0, np.nan, 0]]), "row 1 .* holds NaN"),
        (lambda index: index.remove([1, 0]), "id 0 was already removed"),
        (lambda index: index.remove([1, 9]), "id 9 is out of range"),
        (lambda index: index.remove(-1), "id -1 is out of range"),
        (lambda index: index.remove([True, False]), "integers"),
        (lambda index: index.search([0, 0, 0], 1, allow=[1, 2]), "boolean"),
        (lambda index: index.search([0, 0, 0], 1, allow=[True] * 8), "each of the 9 ids"),
        (lambda index: index.search([0, 0, 0], 1, allow=[False] * 9), "only 0 rows"),
        (lambda index: index.search([0, 0, 0], 2, allow=np.arange(9) < 2), "only 1 rows"),
        (lambda index: index.search([0, 0, 0], 1, 1, np.arange(9) < 2), "excluded"),
    ],
)
def test_errors_name_their_cause_and_change_nothing(call, message):
    index = rf.Index(np.ones((9, 3)))
    index.remove(0)
    with pytest.raises((ValueError, TypeError), match=message):
        call(index)
    assert index.next_id == 9 and index.search([0, 0, 0], 8)[1].tolist() == list(range(1, 9))


def test_faiss_is_saved_but_refuses_changes(tmp_path):
    pytest.importorskip("faiss")
    pool = draw("gaussian", 50, 0, 4)[0]
    rf.Index(pool, "inner", backend="faiss", factory="HNSW8").save(tmp_path / "index")
    index = rf.Index.load(tmp_path / "index")
    assert (index.backend, index.factory) == ("faiss", "HNSW8")
    for call in (index.add, index.remove, lambda rows: index.search(rows, allow=[True] * 50)):
        with pytest.raises(NotImplementedError, match="with FAISS"):
            call(pool)


@pytest.fixture
def saved(tmp_path):
    index = rf.Index(np.arange(12.0).reshape(4, 3) / 7, sigma=2)
    index.remove([1, 3])
    index.save(tmp_path / "index")
    return tmp_path / "index"


def test_a_file_keeps_ids_settings_and_digits(saved):
    index = rf.Index.load(saved)
    assert (len(index), index.next_id, index.sigma) == (2, 4, 2)
    scores, ids = index.search(np.arange(6, 9) / 7, 2)
    assert ids.tolist() == [2, 0] and scores[0] == 1


def test_every_cut_and_every_changed_byte_is_refused(saved):
    whole = saved.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                rf.Index.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ids": np.array([2, 0])}, "out of order"),
        ({"ids": np.array([0])}, "each have an id"),
        ({"rows": np.full((2, 3), np.nan)}, "NaN"),
        ({"rows": np.ones(2)}, "not a matrix"),
        ({"next_id": 2}, "out of order"),
        ({"similarity": "other"}, "similarity must be"),
        ({"sigma": "wide"}, "damaged"),
        ({"version": "2"}, "version 2 .* newer release"),
        ({"format": "other"}, "not an index file"),
    ],
)
def test_a_well_formed_file_of_nonsense_is_refused(saved, change, message):
    from safetensors import safe_open  # here, since the GPU's tests import this file without it
    from safetensors.numpy import save_file

    with safe_open(saved, "np") as file:
        header, arrays = file.metadata(), {name: file.get_tensor(name) for name in ("rows", "ids")}
    settings = json.loads(header["settings"])
    for place in (header, arrays, settings):
        place.update({name: value for name, value in change.items() if name in place})
    header["settings"] = json.dumps(settings)
    header["checksum"] = index_file._checksum(header["settings"], **arrays)
    save_file(arrays, saved, header)
    with pytest.raises(ValueError, match=message):
        rf.Index.load(saved)


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        rf.Index.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        rf.Index(np.eye(2)).save(tmp_path / "absent" / "index")


@every_instruction_set
def test_threads_that_each_see_fewer_than_k_allowed_rows(set_threads):
    pool, queries = draw("gaussian", 60_000, 1, 40)
    index, kept = rf.Index(pool), np.arange(len(pool)) < 15_000
    kept[::1001] = True
    set_threads(4)
    assert_exact(index, pool, queries, 100, index.search(queries, 100, allow=kept), kept)
