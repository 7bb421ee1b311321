"""Progress, Ctrl-C, and threads that leave the cores to other jobs."""

import io
import os
import signal
import subprocess
import sys
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

import romo_fast as rf
from romo_fast import terminal

# The key derivation is one native call, which would take most of an hour.
STUCK = """
import hashlib, os, signal, sys, threading
from romo_fast.files import atomic_path
from romo_fast.terminal import stopping_at_ctrl_c

signal.signal(signal.SIGINT, signal.default_int_handler)
with stopping_at_ctrl_c(), atomic_path(sys.argv[1]) as temporary:
    temporary.write_text("half")
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
"""


def test_ctrl_c_ends_a_long_native_call_and_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    ended = subprocess.run([sys.executable, "-c", STUCK, path], timeout=100)
    assert ended.returncode == 128 + signal.SIGINT
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="the setting is GNU OpenMP's")
def test_torchs_threads_hardly_spin_unless_the_user_chose_otherwise():
    def output(code, **chosen):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
        command = [sys.executable, "-c", f"import os, romo_fast; {code}; os._exit(0)"]
        ran = subprocess.run(command, env=clean | chosen, capture_output=True, check=True)
        return ran.stderr.decode()

    assert "GOMP_SPINCOUNT = '1000'" in output("romo_fast.Index", OMP_DISPLAY_ENV="verbose")
    output("assert 'GOMP_SPINCOUNT' not in os.environ", OMP_WAIT_POLICY="active")
    output("assert os.environ['GOMP_SPINCOUNT'] == '7'", GOMP_SPINCOUNT="7")


def test_progress_moves_through_a_fit_and_a_search_with_no_ascent():
    rng, stages = np.random.default_rng(0), defaultdict(list)
    log = pd.DataFrame(rng.choice(list("abc"), (300, 3)), columns=list("xyz"))

    def progress(stage, done, total):
        stages[stage].append(done / total)

    model = rf.fit(log, (log == "a").sum(axis=1), gaussian_process=False, progress=progress)
    model.improve(log[:3], n=3, progress=progress)
    for shares in stages["Learners"], stages["Searching"]:
        assert (
            shares == sorted(shares) and len(set(shares)) > 3 and shares.index(1) == len(shares) - 1
        )


def test_a_terminal_shows_nested_bars(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_console", cache(terminal._console.__wrapped__))
    with terminal.progress_bars() as outer:
        outer("Runs", 1, 4)
        with terminal.progress_bars() as inner:
            inner("Training", 3, 4)
            outer("Rows", 0, 4)  # a new bar draws them all
    assert all(text in screen.getvalue() for text in ("Runs", "25%", "Training", "75%"))
