"""What the paper and its authors' code give for each task: settings and results."""

from typing import Any

_WIDE = {"hidden": (2048, 2048), "steps": 250}

# What differs from the `paper` preset.
SETTINGS: dict[str, dict[str, Any]] = {
    "hartmann": {"standardize": False},
    "cio": _WIDE | {"alignment": 3.0},
    "hopper": _WIDE
    | {"batch": 128, "similarity": "cosine", "alignment": 1.0, "tau": 0.5, "step": 0.001}
    | {"valid_share": 500 / 2660, "pool_share": 540 / 3200},
    "tfbind8": _WIDE
    | {"batch": 1024, "epochs": 50, "similarity": "inner", "alignment": 1.0, "tau": 2.0}
    | {"valid_share": 500 / 26_418, "pool_share": 6480 / 32_898},
}

# Tables 1 to 3: the mean, the maximum and, where it is given, the median.
RESULTS: dict[str, dict[str, tuple[float, ...]]] = {
    "hartmann": {
        "grad": (0.995, 2.592, 0.875),
        "iom": (0.749, 2.802, 0.565),
        "coms": (1.127, 2.683, 1.033),
        "rem-attention": (0.738, 2.244, 0.547),
        "rem": (1.135, 3.590, 0.522),
        "romo-attention": (1.758, 3.600, 2.148),
        "romo": (1.823, 3.721, 2.294),
    },
    "cio": {
        "grad": (93.151, 101.019, 93.459),
        "iom": (92.021, 98.287, 92.052),
        "coms": (92.199, 98.642, 92.265),
        "rem-attention": (92.760, 99.852, 93.246),
        "rem": (93.079, 99.996, 93.399),
        "romo-attention": (93.593, 99.084, 93.868),
        "romo": (94.425, 99.415, 94.586),
    },
    "hopper": {
        "grad": (288.250, 1443.152),
        "iom": (271.918, 763.319),
        "coms": (285.123, 1139.205),
        "rem-attention": (275.562, 1341.529),
        "rem": (280.942, 802.756),
        "romo-attention": (283.954, 1551.855),
        "romo": (291.905, 1657.105),
    },
    "tfbind8": {
        "grad": (0.647, 0.990),
        "iom": (0.504, 0.975),
        "coms": (0.607, 0.984),
        "rem-attention": (0.656, 0.987),
        "rem": (0.600, 0.973),
        "romo-attention": (0.668, 0.979),
        "romo": (0.691, 0.991),
    },
}
