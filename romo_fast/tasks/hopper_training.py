"""Hopper policies of every skill, taken from the checkpoints of a seeded PPO run."""

from collections.abc import Callable

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize


def train_policies(
    environment: str, seed: int, checkpoints: int, on_checkpoint: Callable[[], object]
) -> np.ndarray:
    """The policy after each of `checkpoints` updates of 512 steps, one per row.

    Stable-Baselines3 seeds the global generators, so call this in a worker process.
    """
    torch.set_num_threads(1)
    # The designs act on raw observations, so only the rewards are normalised.
    simulators = VecNormalize(make_vec_env(environment, n_envs=8), norm_obs=False)
    trainer = PPO(
        "MlpPolicy", simulators, n_steps=64, batch_size=128, n_epochs=5, seed=seed, device="cpu"
    )
    trainer.set_logger(Logger(folder=None, output_formats=[]))  # the default leaves folders behind
    policies = []
    for _ in range(checkpoints):
        trainer.learn(trainer.n_envs * trainer.n_steps, reset_num_timesteps=False)
        policies.append(flatten_actor(trainer.policy))
        on_checkpoint()
    return np.stack(policies)


def flatten_actor(policy: ActorCriticPolicy) -> np.ndarray:
    """Design-Bench's layout: W1, b1, W2, b2, W3, b3, log-deviations; each W is inputs × outputs."""
    parts = [
        *policy.mlp_extractor.policy_net.parameters(),
        *policy.action_net.parameters(),
        policy.log_std,
    ]
    return np.concatenate([part.detach().numpy().T.ravel() for part in parts])
