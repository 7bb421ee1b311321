import logging
import shlex
import sys
import warnings

import pytest

from romo_fast.cli import main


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


@pytest.fixture
def romo(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Returns (status, out, err)."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["romo-fast", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
