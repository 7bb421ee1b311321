import io

import numpy as np
import pytest

from romo_fast.guided import Cell, Evaluations, FittedExpert, Prior, TerminalExpert, maximize

WEIGHTS = np.random.default_rng(0).normal(size=20)
OPTIMUM = WEIGHTS[WEIGHTS > 0].sum()


class LinearModel:
    """Stands in for a model from `romo_fast.fit`."""

    def __init__(self, weights, minimize=False):
        self.weights, self.minimize, self.calls = weights, minimize, 0

    def predict(self, rows):
        assert rows.ndim == 2 and len(rows)
        self.calls += 1
        return rows @ self.weights


def evaluated(rows, scores):
    evaluations = Evaluations(rows.shape[1])
    for row, score in zip(rows, scores, strict=True):
        evaluations[row] = score
    return evaluations


def test_fitted_prior_tells_smooth_scores_from_noise():
    rng = np.random.default_rng(0)
    rows = Cell(8).sample(120, rng)
    smooth = FittedExpert()(Cell(8), evaluated(rows, rows @ WEIGHTS[:8]))
    noise = FittedExpert()(Cell(8), evaluated(rows, rng.normal(50, 4, 120)))
    assert smooth.smoothness > 0.75 > 0.3 > noise.smoothness
    assert (noise.mean, noise.spread) == pytest.approx((50, 4), abs=1.5)


@pytest.mark.parametrize("minimize", [False, True])
def test_a_model_warm_starts_the_search(minimize):
    rough = WEIGHTS + np.random.default_rng(1).normal(0, 0.2, 20)
    model = LinearModel(-rough if minimize else rough, minimize)
    warm = maximize(WEIGHTS.dot, 20, 12, FittedExpert(model))
    assert (warm.evaluations[0].x == (rough > 0)).all()
    assert warm.value > max(0.95 * OPTIMUM, maximize(WEIGHTS.dot, 20, 12).value)
    assert model.calls < 100


def test_a_wrong_model_is_overruled():
    result = maximize(WEIGHTS.dot, 20, 60, FittedExpert(LinearModel(-WEIGHTS)))
    assert result.value == pytest.approx(OPTIMUM)


def test_a_model_that_predicts_nan_is_refused():
    with pytest.raises(ValueError, match="finite number"):
        maximize(WEIGHTS.dot, 20, 5, FittedExpert(LinearModel(WEIGHTS * np.nan)))


def test_a_person_sees_the_cell_and_may_correct_an_answer(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("lots\n40\n-1\n5\n\n"))
    expert = TerminalExpert(lambda cell, evaluations: Prior(1, 2, 0.3))
    found = evaluated(np.array([[1, 0, 1], [0, 0, 0]]), [42.5, 99.0])
    assert expert(Cell(3, {0: 1}), found) == Prior(40, 5, 0.3)
    out, err = capsys.readouterr()
    assert not out and "Cell 1??" in err and "101 scored 42.5" in err and "99.0" not in err
    assert err.count("try again") == 2


@pytest.mark.parametrize("typed", ["auto\n", ""], ids=["auto", "end of input"])
def test_a_person_can_hand_over(typed, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    handed_over = maximize(WEIGHTS.dot, 20, 20, TerminalExpert())
    assert capsys.readouterr().err.count("Cell") == 1
    assert handed_over.value == maximize(WEIGHTS.dot, 20, 20).value
