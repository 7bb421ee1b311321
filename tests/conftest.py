from pathlib import Path

import pytest


@pytest.fixture
def shared_data():
    """The real tables, which are not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real tables are not beside this checkout")
    return folder
