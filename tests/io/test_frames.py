import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from romo_fast.io import as_table, find_column


def test_arrays_and_tensors_are_viewed_not_copied():
    array = np.arange(6, dtype=np.float32).reshape(3, 2)
    for data in (array, torch.from_numpy(array).requires_grad_()):
        table = as_table(data)
        assert list(table) == [0, 1]
        assert np.shares_memory(table.to_numpy(), array)
    assert as_table(torch.ones(2, dtype=torch.bfloat16))[0].tolist() == [1, 1]


def test_polars():
    polars, columns = pytest.importorskip("polars"), {"a": [1, 2], "b": ["None", None]}
    pd.testing.assert_frame_equal(as_table(polars.DataFrame(columns)), pd.DataFrame(columns))


@pytest.mark.parametrize("data", ["log.csv", np.zeros((2, 2, 2))])
def test_other_things_are_refused(data):
    with pytest.raises(ValueError, match="rows by columns"):
        as_table(data)


def test_find_column():
    columns = pd.Index(["Age (day)", "Co", "CO", "Concrete compressive strength"])
    assert find_column(" age  (DAY)", columns) == "Age (day)"
    assert find_column("run id", ["run_id"]) == "run_id"
    assert find_column("CO", columns) == "CO"
    assert find_column("3", pd.RangeIndex(5)) == 3
    assert find_column(3, ["2", "3"]) == "3"
    for name, message in [
        ("co", "'Co' or 'CO'"),
        ("Age (days)", r"Did you mean 'Age \(day\)'"),
        ("strength", "Did you mean 'Concrete"),
        ("xyz", "The columns are 'Age"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_column(name, columns)


def test_a_sparse_matrix_is_filled_in_unless_it_is_huge():
    for matrix in sparse.csr_matrix(np.eye(3)), sparse.eye_array(3), torch.eye(3).to_sparse():
        assert (as_table(matrix).to_numpy() == np.eye(3)).all()
    with pytest.raises(ValueError, match=r"sparse matrix.*too large"):
        as_table(sparse.eye_array(10**5))
