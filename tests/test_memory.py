import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SETUP = """
import resource, numpy as np, torch, romo_fast as rf
def megabytes(field):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize() / 1e6
pool, queries = torch.randn(500, 40), torch.randn(8, 40, requires_grad=True)
"""


def run(script):
    return subprocess.run(
        [sys.executable, "-c", SETUP + script], capture_output=True, text=True, check=True
    ).stdout


def test_ten_thousand_calls_take_no_more_memory():
    grown = run("""
tracking = rf.Index(pool).tracking()
for call in range(11_000):
    tracking.search(queries[: 7 + call % 2] + call % 5 / 10)
    width = 3 if call % 2 else 40
    ids = rf.Index(pool[:, :width]).search(queries[:, :width])[1]
    rf.ridge_aggregate(queries, pool, pool[:, 0], ids)[1].sum().backward()
    if call == 1000:
        before = megabytes(1)
print(megabytes(1) - before)
""")
    assert float(grown) < 2


def test_running_out_of_memory_raises_and_harms_nothing():
    printed = run("""
index, large = rf.Index(pool), np.zeros((2_000_000, 64), np.float32)
before = index.search(pool)[1]
resource.setrlimit(resource.RLIMIT_AS, (int(1e6 * (megabytes(0) + 200)),) * 2)
try:
    rf.Index(large)
except MemoryError:
    print(index.search(pool)[1].equal(before))
""")
    assert printed.strip() == "True"
