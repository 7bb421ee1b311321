import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from romo_fast.tasks import tfbind8

MEASUREMENTS = Path(__file__).parents[3] / "shared" / "data" / tfbind8.FILE_NAME


def other_strand(sequence):
    return sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))


@pytest.fixture(scope="module")
def table():
    """A table in the real layout, whose E-score counts a sequence's Cs and Gs."""
    pairs = ((bases, other_strand(bases)) for bases in map("".join, product("ACGT", repeat=8)))
    lines = [f"{a}\t{b}\t{(a.count('C') + a.count('G')) / 8 - 0.5}\t0" for a, b in pairs if a <= b]
    return "\n".join(["8-mer\t8-mer\tE-score\tMedian", *lines]).encode()


@pytest.fixture(autouse=True)
def served(table, tmp_path, monkeypatch):
    """The file that a local server offers in place of the real one, with an empty cache."""
    path = tmp_path / tfbind8.FILE_NAME
    path.write_bytes(table)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(tfbind8, "URL", f"http://127.0.0.1:{server.server_port}/{path.name}")
        monkeypatch.setenv("ROMO_FAST_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield path
        server.shutdown()


@pytest.fixture
def trusted(table, monkeypatch):
    monkeypatch.setattr(tfbind8, "SHA256", hashlib.sha256(table).hexdigest())


def designs(*sequences):
    return pd.DataFrame(map(list, sequences), columns=tfbind8.COLUMNS)


@pytest.mark.skipif(not MEASUREMENTS.exists(), reason="needs the real measurements")
def test_the_real_measurements_give_the_papers_task():
    assert hashlib.sha256(MEASUREMENTS.read_bytes()).hexdigest() == tfbind8.SHA256
    task = tfbind8.load(0, MEASUREMENTS)
    starts = task.scores[task.starts]
    assert (task.designs.shape, len(starts)) == ((32_898, 8), 128)
    assert (starts.mean(), starts.max()) == pytest.approx((0.077, 0.097), abs=5e-4)
    np.testing.assert_array_equal(task.truth(task.designs), task.scores)


def test_the_log_is_the_lower_half_and_the_oracle_knows_both_strands(served):
    task = tfbind8.load(0, served.parent)
    assert (task.fixed, task.budget) == (["base7"], 10)
    assert (task.designs.dtypes == "category").all()
    np.testing.assert_array_equal(task.scores, task.designs.isin(["C", "G"]).mean(axis=1))
    assert task.scores.max() == 0.5
    assert task.truth(designs("TTGGGGGG", "CCCCCCAA", "ACGTACGT")).tolist() == [0.75, 0.75, 0.5]
    with pytest.raises(ValueError, match="'ACGTACGN' is not"):
        task.truth(designs("AAAAAAAA", "ACGTACGN"))


@pytest.mark.usefixtures("trusted")
def test_the_table_is_downloaded_once(served):
    first = tfbind8.load(0)
    served.unlink()
    assert tfbind8.load(0).designs.equals(first.designs)


@pytest.mark.usefixtures("trusted")
def test_a_damaged_copy_is_downloaded_again(table):
    tfbind8.download().write_bytes(table[:100])
    assert tfbind8.download().read_bytes() == table


def test_a_failed_download_says_why_and_leaves_nothing(served):
    with pytest.raises(OSError, match=r"wrong checksum.*--data"):
        tfbind8.load(0)
    served.unlink()
    with pytest.raises(OSError, match=r"Cannot download.*404.*--data"):
        tfbind8.load(0)
    assert not any((served.parent / "cache").iterdir())


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: b"",
        lambda table: b"a,b\n1,2\n",
        lambda table: b"\xff\xfe\x00\x80",
        lambda table: table[: table.index(b"\n")],
        lambda table: table[: table.rindex(b"\n")],
        lambda table: table.replace(b"\t-0.5", b"\t", 1),
        lambda table: table.replace(b"AAAAAAAA", b"AAAAAAAN"),
    ],
    ids=["empty", "other", "binary", "header only", "truncated", "no score", "no base"],
)
def test_a_wrong_file_is_refused(served, table, spoil):
    served.write_bytes(spoil(table))
    with pytest.raises(ValueError, match="Give --data a copy"):
        tfbind8.load(0, served)
