"""The shapes and data that the kernels are timed on."""

import ast
import re
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import romo_fast as rf
from benchmarks.timing import OUT

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDINGS, SENTENCES = OUT / "sentences.npy", 21_000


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
    Case("decaying", 50_000, 256, 1),
    Case("decaying", 50_000, 256, 256),
    Case("steep", 50_000, 256, 1),
    Case("steep", 50_000, 256, 256),
    Case("decaying", 20_000, 768, 16, 10, "inner"),
    Case("steep", 20_000, 768, 256, 100, "cosine"),
    Case("sentences", 20_000, 384, 1, 10, "cosine"),
    Case("sentences", 20_000, 384, 256, 10, "cosine"),
    Case("sentences", 20_000, 384, 256, 100, "inner"),
    Case("Concrete_Data.csv", 774, 9, 256),
    Case("winequality-red.csv", 1_343, 12, 256),
    Case("ENB2012_data.xlsx", 512, 10, 256, 10, "cosine"),
    Case("gt_2011.csv", 6_387, 11, 1024),
    Case("AirQualityUCI.csv", 8_333, 13, 1024),
    Case("edbo_direct_arylation.csv", 1_472, 24, 256),
    Case("edbo_aryl_amination.csv", 3_699, 46, 256),
    Case("aap9112_Data_File_S1.xlsx", 5_504, 55, 256, 10, "inner"),
]

# No constant was tuned on these.
UNTUNED = [
    Case("clustered", 7_000, 5, 333, 7),
    Case("gaussian", 250_000, 20, 40, 25, "cosine"),
    Case("one-hot", 9_000, 200, 77, 5),
    Case("low rank", 60_000, 96, 700, 20, "inner"),
    Case("decaying", 150_000, 400, 3, 10, "cosine"),
    Case("steep", 12_000, 1536, 50, 30),
    Case("gaussian", 1_500, 40, 9, 3),
    Case("outliers", 80_000, 50, 1500, 15),
    Case("gaussian", 8_000, 1000, 400, 50, "inner"),
    Case("badly scaled", 400_000, 12, 12, 200),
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
    Case("sentences", 18_000, 384, 2048, 10, "cosine"),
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

MASKS = [
    Case("gaussian", 100_000, 128, 1),
    Case("gaussian", 100_000, 128, 256),
    Case("gaussian", 100_000, 3, 256),
]

# Ten times the pools of Hartmann, TF Bind 8, CIO and Hopper.
SCALING = [
    Case("gaussian", 30_000, 3, 2048),
    Case("gaussian", 64_800, 24, 1024, 10, "inner"),
    Case("gaussian", 300_000, 138, 256),
    Case("gaussian", 5_400, 5126, 128, 10, "cosine"),
]


def available(cases: list[Case]) -> list[Case]:
    """Without the cases on real data that is not at hand."""
    absent = {case.data for case in cases if "." in case.data and not (DATA / case.data).exists()}
    if not find_spec("python_calamine"):
        absent |= {case.data for case in cases if "." in case.data}
    if not EMBEDDINGS.exists() and not find_spec("sentence_transformers"):
        absent.add("sentences")
    return [case for case in cases if case.data not in absent]


def pool_and_queries(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    count = case.rows + case.batch
    if "." in case.data or case.data == "sentences":
        rows = _sentence_embeddings() if case.data == "sentences" else _real_table(case.data)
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
        case "decaying" | "steep":  # axis i has a variance of 1 / i, or of 1 / i²
            scales = np.arange(1, width + 1) ** (-0.5 if kind == "decaying" else -1.0)
            axes = np.linalg.qr(rng.normal(size=(width, width)))[0]
            return noise @ (scales[:, None] * axes).astype(np.float32)
        case "badly scaled":
            return (noise + 50 * rng.random(width)) * 10 ** rng.uniform(-3, 3, width)
        case "outliers":
            return noise * np.where(rng.random((count, 1)) < 0.001, 1e4, 1)
        case "one-hot":
            return np.eye(4)[rng.integers(4, size=(count, width // 4))].reshape(count, width)
    return noise


def _real_table(name: str) -> np.ndarray:
    """Numbers standardised, and text of few levels one-hot. The pool keeps the file's order."""
    import pandas as pd  # here, since the GPU benchmark runs without it

    table = rf.read_table(DATA / name, names=list("abcdefghijk") if name[:2] == "gt" else None)
    numbers = table.select_dtypes("number").fillna(0)
    text = table.select_dtypes(exclude="number")
    parts = [(numbers - numbers.mean()) / (numbers.std() + 1e-12)]
    parts += [pd.get_dummies(text[column]) for column in text if text[column].nunique() < 24]
    return pd.concat(parts, axis=1).to_numpy(np.float32)


def _sentence_embeddings() -> np.ndarray:
    """Of distinct sentences from the docstrings of Python and SciPy. Made once, and kept."""
    if not EMBEDDINGS.exists():
        from sentence_transformers import SentenceTransformer

        library = Path(sysconfig.get_path("stdlib"))
        scipy = Path(sysconfig.get_path("platlib")) / "scipy"
        files = [*library.glob("*.py"), *library.glob("[!st]*/*.py"), *scipy.rglob("*.py")]
        sentences = {sentence: None for file in sorted(files) for sentence in _sentences(file)}
        OUT.mkdir(exist_ok=True)
        encoder = SentenceTransformer(ENCODER, model_kwargs={"use_kernels": False})
        np.save(EMBEDDINGS, encoder.encode(list(sentences)[:SENTENCES]))
    return np.load(EMBEDDINGS)


def _sentences(source: Path) -> list[str]:
    documented = ast.Module, ast.ClassDef, ast.FunctionDef
    nodes = [n for n in ast.walk(ast.parse(source.read_bytes())) if isinstance(n, documented)]
    text = " ".join(word for node in nodes for word in (ast.get_docstring(node) or "").split())
    return re.findall(r"[A-Z][^.]{20,120}\.", text)
