"""A tracking view answers as its index does, however the queries move."""

import gc

import numpy as np
import pytest

import romo_fast as rf
from tests.retrieval.reference import DATA, SIMILARITIES, draw

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", DATA)
def test_along_paths_of_every_speed(kind, similarity):
    pool, queries = draw(kind, 900, 24, 34)
    index = rf.Index(pool, similarity)
    tracking, rng = index.tracking(), np.random.default_rng(0)
    assert "tracked" in repr(tracking)
    # Heading straight for a row is how an unlisted one catches up soonest.
    targets, speeds = pool[:24].astype(float), np.append(0, np.geomspace(1e-4, 0.5, 23))[:, None]
    for _ in range(40):
        queries = (queries + speeds * rng.random() * (targets - queries)).astype(np.float32)
        np.testing.assert_equal(tracking.search(queries, 5), index.search(queries, 5))


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("width", [3, 40])
def test_the_request_may_change_between_calls(similarity, width):
    pool, queries = draw("gaussian", 200, 30, width)
    index, tracking = rf.Index(pool, similarity), rf.Index(pool, similarity).tracking()
    gc.collect()  # the view keeps its index alive
    rng = np.random.default_rng(0)
    for _ in range(100):
        count, k = rng.integers(31), rng.choice([1, 3, 10, 12, 199])
        exclude = rng.integers(200, size=count) if rng.random() < 0.1 else None
        moved = (queries[:count] + 0.01 * rng.normal()) * (rng.random((count, 1)) > 0.05)
        np.testing.assert_equal(tracking.search(moved, k, exclude), index.search(moved, k, exclude))
    queries[7, 0] = np.nan
    with pytest.raises(ValueError, match="row 7 of the queries"):
        tracking.search(queries)
