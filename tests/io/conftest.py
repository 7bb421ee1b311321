import numpy as np
import pandas as pd
import pytest

from romo_fast.io import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


@pytest.fixture(params=[12, 300], ids=["short", "long"])
def log(request):
    """Long files take another parser than short ones."""
    random, rows = np.random.default_rng(3), request.param
    return pd.DataFrame(
        {
            "resin": np.repeat(["acrylic", "alkyd", "epoxy"], rows // 3),
            "speed": random.integers(300, 4000, rows),
            "cure": random.uniform(20, 90, rows).round(1),
            "gloss": random.normal(60, 9, rows).round(2),
        }
    )
