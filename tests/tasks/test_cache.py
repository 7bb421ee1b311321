import numpy as np
import pytest

from romo_fast.tasks.cache import cache_path, cached_array


def test_the_environment_names_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ROMO_FAST_CACHE", str(tmp_path / "new"))
    assert cache_path("task/a.npy") == tmp_path / "new" / "task" / "a.npy"
    assert (tmp_path / "new" / "task").is_dir()


def test_an_array_is_computed_once(tmp_path):
    cached_array(tmp_path / "a.npy", lambda: np.arange(3))
    assert cached_array(tmp_path / "a.npy", lambda: np.zeros(1)).tolist() == [0, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


@pytest.mark.parametrize("kept_bytes", [0, 20, -8])
def test_a_truncated_file_is_computed_again(tmp_path, kept_bytes):
    path = tmp_path / "a.npy"
    np.save(path, np.zeros(3))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert cached_array(path, lambda: np.arange(3)).tolist() == [0, 1, 2]
    assert np.load(path).tolist() == [0, 1, 2]
