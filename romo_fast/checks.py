"""Checks of settings: counts, seeds, and the fields of frozen dataclasses."""

import numpy as np


def check_numbers(owner: object, kind: type, low: float, high: float, *names: str) -> None:
    """Each field is stored as `kind`. It may be None if that is its default."""
    for name in names:
        if isinstance(value := getattr(owner, name), np.generic):
            value = value.item()
        if value is None and getattr(type(owner), name, 0) is None:
            continue
        if type(value) not in (int, kind) or not low <= value <= high:
            what = "a whole number" if kind is int else "a number"
            raise ValueError(f"{name} must be {what} from {low} to {high}, not {value!r}")
        object.__setattr__(owner, name, kind(value))


def check_switches(owner: object, *names: str) -> None:
    for name in names:
        if (value := getattr(owner, name)) not in (True, False):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        object.__setattr__(owner, name, bool(value))


def check_count(n: object, most: int) -> None:
    if not (isinstance(n, int | np.integer) and 1 <= n <= most):
        raise ValueError(f"n must be a whole number from 1 to {most:,}, not {n!r}.")


def check_seed(seed: object) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")


def keeps(errors: object) -> bool:
    """Whether the `errors` option asks to go on past a bad row."""
    if errors not in ("raise", "keep"):
        raise ValueError(f"The `errors` option must be 'raise' or 'keep', not {errors!r}.")
    return errors == "keep"
