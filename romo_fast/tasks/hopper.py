"""Hopper Controller (Section 4.5): a design is the 5,126 weights of a policy for a MuJoCo robot."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
lazy import gymnasium
lazy from joblib import Parallel, cpu_count, delayed

from romo_fast.progress import Progress
from romo_fast.tasks.cache import cache_path, cached_array
from romo_fast.tasks.task import Task, starts_by_bottom
from romo_fast.terminal import progress_bars
lazy from romo_fast.tasks.hopper_training import train_policies

ENVIRONMENT = "Hopper-v5"
LAYER_WIDTHS = (11, 64, 64, 3)
COLUMNS = [f"w{index}" for index in range(5126)]
DESIGN_BENCH_FILE = "hopper_controller-x-0.npy"
PPO_RUNS = 16
CHECKPOINTS_PER_RUN = 200
POLICIES_PER_CACHED_BLOCK = 100
POLICIES_PER_JOB = 8
REPORT_SECONDS = 0.2


def load(seed: int, data: Path | None = None) -> Task:
    """The task on Design-Bench's policies in `data`, or else on our own. No seed changes it."""
    if not all(map(find_spec, ["gymnasium", "joblib", "mujoco", "stable_baselines3"])):
        raise ImportError("The Hopper task needs an extra. In a clone: pip install '.[hopper]'")
    policies = build_policies() if data is None else read_policies(data)
    scores = label(policies)
    source = "our own PPO policies" if data is None else "the given policies"
    return Task(
        designs=pd.DataFrame(policies, columns=COLUMNS, copy=False),
        scores=scores,
        fixed=COLUMNS[-26:],
        starts=starts_by_bottom(scores, 128),
        truth=truth,
        budget=10,
        note=f"{source}, scored on {ENVIRONMENT}: not comparable with the paper's scores",
    )


def truth(designs: pd.DataFrame) -> np.ndarray:
    """The return of one deterministic rollout of each design."""
    policies = designs[COLUMNS].to_numpy(np.float32)
    if not np.isfinite(policies).all():
        raise ValueError("A Hopper policy has a missing or infinite weight, so it cannot be run.")
    jobs = [partial(roll_out, block) for block in _blocks(policies, POLICIES_PER_JOB)]
    return _run_in_workers(jobs, "Scoring Hopper policies")


def roll_out(policies: np.ndarray) -> np.ndarray:
    """Each policy's return, always from the same initial state."""
    returns = np.zeros(len(policies))
    with gymnasium.make(ENVIRONMENT) as robot:
        for row, policy in enumerate(policies):
            act = controller(policy)
            observation, _ = robot.reset(seed=0)
            fell = out_of_time = False
            while not (fell or out_of_time):
                observation, reward, fell, out_of_time, _ = robot.step(act(observation))
                returns[row] += float(reward)
    return returns


def controller(policy: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The map from observation to torques that a row of weights stands for."""
    sizes = [size for n_in, n_out in pairwise(LAYER_WIDTHS) for size in (n_in * n_out, n_out)]
    w1, b1, w2, b2, w3, b3, _ = np.split(policy.astype(np.float64), np.cumsum(sizes))
    w1, w2, w3 = (w.reshape(-1, len(b)) for w, b in [(w1, b1), (w2, b2), (w3, b3)])
    return lambda state: (np.tanh(np.tanh(state @ w1 + b1) @ w2 + b2) @ w3 + b3).clip(-1, 1)


def read_policies(data: Path) -> np.ndarray:
    """Design-Bench's policies, from their file or its folder."""
    path = data / DESIGN_BENCH_FILE if data.is_dir() else data
    advice = f"Give Design-Bench's {DESIGN_BENCH_FILE}, or its folder."
    try:
        policies = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path} is not a complete .npy file of numbers. {advice}") from error
    is_table = policies.shape[1:] == (len(COLUMNS),) and policies.dtype.kind == "f"
    if not (is_table and policies.size and np.isfinite(policies).all()):
        raise ValueError(f"{path} does not hold rows of {len(COLUMNS):,} finite weights. {advice}")
    return np.array(policies, dtype=np.float32)


def build_policies() -> np.ndarray:
    """The checkpoints of all the PPO runs. Each run is cached as it ends."""
    paths = [cache_path(f"hopper/ppo-{run}-{CHECKPOINTS_PER_RUN}.npy") for run in range(PPO_RUNS)]
    with NamedTemporaryFile() as file:
        tally, jobs = Path(file.name), []  # a byte for each checkpoint
        tally.write_bytes(b"." * CHECKPOINTS_PER_RUN * sum(map(Path.exists, paths)))
        for run, path in enumerate(paths):
            train = partial(_train, run, CHECKPOINTS_PER_RUN, tally)
            jobs.append(partial(cached_array, path, train))
        total = PPO_RUNS * CHECKPOINTS_PER_RUN
        return _run_in_workers(jobs, "Training Hopper policies", tally, total)


def label(policies: np.ndarray) -> np.ndarray:
    """The log's scores (Appendix B.3), cached by the weights and the simulator's version."""
    simulator = f"gymnasium-{version('gymnasium')}-mujoco-{version('mujoco')}"
    jobs = []
    for block in _blocks(policies, POLICIES_PER_CACHED_BLOCK):
        digest = hashlib.sha256(block.tobytes()).hexdigest()
        path = cache_path(f"hopper/{simulator}/{digest}.npy")
        jobs.append(partial(cached_array, path, partial(roll_out, block)))
    return _run_in_workers(jobs, "Labelling Hopper policies")


def _train(run: int, checkpoints: int, tally: Path) -> np.ndarray:
    # A run's simulators take consecutive seeds, so the runs' seeds lie far apart.
    with tally.open("ab", buffering=0) as file:
        return train_policies(ENVIRONMENT, 1000 * run, checkpoints, partial(file.write, b"."))


def _blocks(policies: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(policies, range(size, len(policies), size))


def _run_in_workers(
    jobs: Sequence[Callable[[], np.ndarray]], stage: str, tally: Path | None = None, total: int = 0
) -> np.ndarray:
    """Progress is the jobs done, or else the size of a file that they add bytes to, of `total`."""
    # Given one worker, joblib would run the jobs here, where training would reseed this process.
    workers = Parallel(n_jobs=max(2, cpu_count()), return_as="generator")
    results, ended = list[np.ndarray](), threading.Event()

    def report(progress: Progress) -> None:
        while not ended.wait(REPORT_SECONDS):
            progress(stage, tally.stat().st_size if tally else len(results), total or len(jobs))

    with progress_bars() as progress:
        (reporter := threading.Thread(target=report, args=[progress])).start()
        try:
            results.extend(workers(delayed(job)() for job in jobs))
        finally:
            ended.set()
            reporter.join()
    return np.concatenate(results)
