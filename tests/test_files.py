import pytest

from romo_fast.files import atomic_path, refuse_overwrite


def test_the_file_appears_only_when_whole_with_ordinary_permissions(tmp_path):
    target, ordinary = tmp_path / "out.csv", tmp_path / "ordinary"
    ordinary.touch()
    with atomic_path(target) as temporary:
        temporary.write_text("new")
        assert (temporary.suffix, target.exists()) == (".csv", False)
    assert target.read_text() == "new"
    assert target.stat().st_mode == ordinary.stat().st_mode
    assert sorted(tmp_path.iterdir()) == [ordinary, target]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(failure), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise failure
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("name", ["absent/out.csv", "."])
def test_an_impossible_target_is_named(tmp_path, name):
    with pytest.raises(OSError, match="Cannot write"), atomic_path(tmp_path / name):
        pass


def test_an_input_is_recognised_under_any_name(tmp_path):
    source = tmp_path / "log.csv"
    source.touch()
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ["log.csv", "soft.csv", "hard.csv"]:
        with pytest.raises(ValueError, match="would overwrite"):
            refuse_overwrite(tmp_path / name, None, source)
    refuse_overwrite(tmp_path / "other.csv", None, source)
