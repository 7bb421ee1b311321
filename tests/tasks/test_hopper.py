import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch

from romo_fast.tasks import hopper

gymnasium = pytest.importorskip("gymnasium")
stable_baselines3 = pytest.importorskip("stable_baselines3")
pytest.importorskip("mujoco")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROMO_FAST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "hopper"


@pytest.fixture
def policies():
    return np.random.default_rng(0).normal(0, 0.1, (11, 5126)).astype(np.float32)


def test_a_flattened_actor_earns_the_return_of_the_librarys_own():
    from romo_fast.tasks.hopper_training import flatten_actor

    robot = gymnasium.make("Hopper-v5")
    actor = stable_baselines3.PPO("MlpPolicy", robot, seed=0, device="cpu").policy
    for parameter in actor.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    observation, _ = robot.reset(seed=0)
    rewards, fell = [], False
    while not fell and len(rewards) < 1000:
        action, _ = actor.predict(observation, deterministic=True)
        observation, reward, fell, _, _ = robot.step(action)
        rewards.append(reward)
    assert hopper.roll_out(flatten_actor(actor)[None]) == pytest.approx([sum(rewards)], rel=1e-4)


def test_given_policies_are_relabelled_by_rollouts(tmp_path, policies):
    np.save(tmp_path / "hopper_controller-x-0.npy", policies)
    task = hopper.load(0, tmp_path)
    one_by_one = [hopper.roll_out(policy[None])[0] for policy in policies]
    assert task.scores.tolist() == task.truth(task.designs).tolist() == one_by_one
    assert len(set(one_by_one)) == len(policies)
    assert (task.designs.dtypes == np.float32).all()
    assert (task.fixed, task.budget) == (list(task.designs)[-26:], 10)
    assert "not comparable" in task.note


def test_labels_are_cached_by_the_weights(cache, policies):
    scores = hopper.label(policies)
    (path,) = cache.glob("*/*.npy")
    np.save(path, -scores)
    np.testing.assert_array_equal(hopper.label(policies), -scores)
    np.testing.assert_array_equal(hopper.label(policies[::-1]), scores[::-1])


def test_an_interrupted_build_resumes_to_the_same_policies(cache, monkeypatch):
    monkeypatch.setattr(hopper, "PPO_RUNS", 2)
    monkeypatch.setattr(hopper, "CHECKPOINTS_PER_RUN", 2)
    state, shown = torch.get_rng_state(), set()
    monkeypatch.setattr(hopper, "REPORT_SECONDS", 0.005)
    monkeypatch.setattr(hopper, "progress_bars", lambda: nullcontext(lambda *now: shown.add(now)))
    designs = hopper.load(0).designs.to_numpy()
    assert ("Training Hopper policies", 1, 4) in shown or (
        "Training Hopper policies",
        3,
        4,
    ) in shown
    assert len(np.unique(designs[:, 0])) == 4
    finished, unfinished = sorted(cache.glob("*.npy"))
    np.save(finished, -designs[:2])
    unfinished.unlink()
    np.testing.assert_array_equal(hopper.build_policies(), [*-designs[:2], *designs[2:]])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "content",
    [np.zeros((3, 1)), np.zeros((0, 5126)), np.full((1, 5126), np.nan), np.array([{}]), b"", b"1"],
    ids=["scores", "no rows", "missing weights", "pickle", "empty", "text"],
)
def test_a_wrong_file_is_refused(tmp_path, content):
    path = tmp_path / "x.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(ValueError, match="Give Design-Bench's"):
        hopper.load(0, path)


def test_a_policy_that_is_not_finite_has_no_score(policies):
    policies[3, 7] = np.inf
    with pytest.raises(ValueError, match="infinite weight"):
        hopper.truth(pd.DataFrame(policies, columns=hopper.COLUMNS))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(ImportError, match=r"\[hopper\]"):
        hopper.load(0)
