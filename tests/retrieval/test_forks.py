import subprocess
import sys

FIRST_USE_IN_A_CHILD = """
import os, signal, sys, torch
torch.set_num_threads(2)
x = torch.randn(5000, 64).add_(1)  # starts the parent's threads
forms = x, x.double(), x.bfloat16(), x.T.contiguous().T
if not (child := os.fork()):
    signal.alarm(60)
    import romo_fast as rf
    for rows in forms:
        ids = rf.Index(rows).search(rows[:1000])[1]
        rf.ridge_aggregate(rows[:1000], rows, rows[:, 0], ids)
    os._exit(torch.get_num_threads() != 2)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


def test_first_use_in_a_forked_child():
    subprocess.run([sys.executable, "-c", FIRST_USE_IN_A_CHILD], check=True)
