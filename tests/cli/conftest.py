import logging
import warnings

import pytest


@pytest.fixture(autouse=True)
def logging_restored(monkeypatch):
    """A command sets up logging for its whole process."""
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    top = logging.getLogger("romo_fast")
    for attribute in "handlers", "propagate":
        monkeypatch.setattr(top, attribute, getattr(top, attribute))
    yield
    for logger in top, *top.getChildren():
        logger.setLevel(logging.NOTSET)
