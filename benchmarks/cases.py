"""The shapes and data that the kernels are timed on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import romo_fast as rf

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


class Case(NamedTuple):
    data: str
    rows: int
    width: int
    batch: int
    k: int = 10
    similarity: str = "rbf"


SEARCH = [
    Case("gaussian", 500, 3, 1, 1),
    Case("gaussian", 3_000, 3, 100),
    Case("gaussian", 3_000, 3, 2048),
    Case("gaussian", 3_000, 3, 2048, 1),
    Case("gaussian", 3_000, 3, 2048, 100, "cosine"),
    Case("gaussian", 100_000, 3, 256, 10, "inner"),
    Case("clustered", 1_000_000, 3, 4096),
    Case("gaussian", 100_000, 8, 1024),
    Case("badly scaled", 100_000, 16, 1024),
    Case("low rank", 100_000, 24, 1024, 1),
    Case("gaussian", 6_480, 24, 128, 10, "inner"),
    Case("one-hot", 30_000, 32, 1024),
    Case("gaussian", 500, 64, 1),
    Case("gaussian", 500, 64, 4096, 100),
    Case("gaussian", 1_000_000, 64, 1, 10, "cosine"),
    Case("gaussian", 1_000_000, 64, 256),
    Case("gaussian", 30_000, 138, 1),
    Case("gaussian", 30_000, 138, 16, 100, "inner"),
    Case("gaussian", 30_000, 138, 2048),
    Case("clustered", 30_000, 138, 256, 100),
    Case("low rank", 30_000, 138, 256, 10, "cosine"),
    Case("badly scaled", 30_000, 138, 256),
    Case("outliers", 30_000, 138, 256),
    Case("near duplicates", 30_000, 138, 256),
    Case("one-hot", 20_000, 512, 256, 10, "inner"),
    Case("clustered", 20_000, 768, 256, 1, "cosine"),
    Case("gaussian", 540, 5126, 1),
    Case("gaussian", 540, 5126, 128, 10, "cosine"),
    Case("gaussian", 3_200, 5126, 128),
    Case("low rank", 3_200, 5126, 128, 1, "inner"),
    Case("gaussian", 3_200, 5126, 128, 100),
    Case("Concrete_Data.csv", 774, 9, 256),
    Case("winequality-red.csv", 1_343, 12, 256),
    Case("ENB2012_data.xlsx", 512, 10, 256, 10, "cosine"),
    Case("gt_2011.csv", 6_387, 11, 1024),
    Case("AirQualityUCI.csv", 8_333, 13, 1024),
    Case("edbo_direct_arylation.csv", 1_472, 24, 256),
    Case("edbo_aryl_amination.csv", 3_699, 46, 256),
    Case("aap9112_Data_File_S1.xlsx", 5_504, 55, 256, 10, "inner"),
]

BUILD = [
    Case("gaussian", 3_000, 3, 2048),
    Case("clustered", 1_000_000, 3, 2048),
    Case("gaussian", 100_000, 8, 2048),
    Case("gt_2011.csv", 5_363, 11, 2048),
    Case("gaussian", 6_480, 24, 2048, 10, "inner"),
    Case("gaussian", 200_000, 32, 2048),
    Case("gaussian", 30_000, 138, 2048),
    Case("gaussian", 540, 5126, 2048, 10, "cosine"),
]

RIDGE = [
    Case("gaussian", 3_000, 3, 1),
    Case("gaussian", 3_000, 3, 100),
    Case("gaussian", 3_000, 3, 2048),
    Case("gaussian", 6_480, 24, 128),
    Case("gaussian", 6_480, 24, 4096, 1),
    Case("gaussian", 1_000_000, 64, 256),
    Case("gaussian", 30_000, 138, 1),
    Case("gaussian", 30_000, 138, 256),
    Case("gaussian", 30_000, 138, 2048),
    Case("gaussian", 30_000, 138, 256, 100),
    Case("gaussian", 540, 5126, 128),
    Case("gaussian", 3_200, 5126, 128),
]

# Ten times the pools of Hartmann, TF Bind 8, CIO and Hopper.
SCALING = [
    Case("gaussian", 30_000, 3, 2048),
    Case("gaussian", 64_800, 24, 1024, 10, "inner"),
    Case("gaussian", 300_000, 138, 256),
    Case("gaussian", 5_400, 5126, 128, 10, "cosine"),
]


def available(cases: list[Case]) -> list[Case]:
    """Without the cases on real tables that are not at hand."""
    return [case for case in cases if "." not in case.data or (DATA / case.data).exists()]


def pool_and_queries(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    count = case.rows + case.batch
    if "." in case.data:
        rows = _real_table(case.data)
        rows = rows[np.argsort(rng.permutation(len(rows)) >= case.rows, kind="stable")]
    else:
        rows = _generate(case.data, count, case.width, rng)
    rows = np.ascontiguousarray(rows, np.float32)
    return rows[: case.rows], rows[case.rows : count]


def _generate(kind: str, count: int, width: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal((count, width), np.float32)

    def around(centres: int, spread: float) -> np.ndarray:
        return rng.normal(size=(centres, width))[rng.integers(centres, size=count)] + spread * noise

    match kind:
        case "clustered":
            return around(50, 0.1)
        case "near duplicates":
            return around(count // 100, 1e-5)
        case "low rank":
            return noise[:, :6] @ rng.normal(size=(6, width)) + 0.01 * noise
        case "badly scaled":
            return (noise + 50 * rng.random(width)) * 10 ** rng.uniform(-3, 3, width)
        case "outliers":
            return noise * np.where(rng.random((count, 1)) < 0.001, 1e4, 1)
        case "one-hot":
            return np.eye(4)[rng.integers(4, size=(count, width // 4))].reshape(count, width)
    return noise


def _real_table(name: str) -> np.ndarray:
    """Numbers standardised, and text of few levels one-hot. The pool keeps the file's order."""
    table = rf.read_table(DATA / name, names=list("abcdefghijk") if name[:2] == "gt" else None)
    numbers = table.select_dtypes("number").fillna(0)
    text = table.select_dtypes(exclude="number")
    parts = [(numbers - numbers.mean()) / (numbers.std() + 1e-12)]
    parts += [pd.get_dummies(text[column]) for column in text if text[column].nunique() < 24]
    return pd.concat(parts, axis=1).to_numpy(np.float32)
