import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import romo_fast as rf

ROWS = np.random.default_rng(0).normal(size=(60, 4))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks():
    check_estimator(rf.NeighborsTransformer())


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_gives_scikit_learns_graph(mode, metric):
    ours, theirs = (
        kind(n_neighbors=6, mode=mode, metric=metric).fit(ROWS[:40]).transform(ROWS[30:])
        for kind in (rf.NeighborsTransformer, KNeighborsTransformer)
    )
    assert type(ours) is type(theirs) and ours.shape == theirs.shape
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-6)


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_feeds_dbscan_isomap_and_tsne():
    def after(last, kind=rf.NeighborsTransformer):
        return make_pipeline(kind(n_neighbors=17), last.set_params(metric="precomputed"))

    labels = after(DBSCAN(eps=1)).fit_predict(ROWS)
    np.testing.assert_array_equal(labels, DBSCAN(eps=1).fit_predict(ROWS))
    mapped = after(Isomap()).fit_transform(ROWS)
    np.testing.assert_allclose(abs(mapped), abs(Isomap().fit_transform(ROWS)), atol=1e-4)
    assert after(TSNE(perplexity=5, init="random", max_iter=250)).fit_transform(ROWS).shape == (
        60,
        2,
    )


@pytest.mark.parametrize("settings", [{"n_neighbors": 0}, {"n_neighbors": 60}, {"metric": "l1"}])
def test_errors_name_the_setting(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        rf.NeighborsTransformer(**settings).fit_transform(ROWS)
