"""Count the work that each shape of the GPU benchmark should take. It needs no GPU.

python -m benchmarks.gpu_estimates
"""

from types import SimpleNamespace

import numpy as np

from benchmarks import cases
from benchmarks.timing import print_header, print_row
from romo_fast.retrieval.cuda_plan import STEP_COLUMNS, Shape, screen_layout, screen_pays

H100 = SimpleNamespace(multiprocessors=132)
RANKED = 2  # times k: the rows that a screen is taken to leave


def millions(*counts: float) -> list[str]:
    return [np.format_float_positional(n / 1e6, 2, fractional=False, trim="-") for n in counts]


def search(rows: int, width: int, batch: int, k: int) -> list[object]:
    shape = Shape(rows, width, 1, batch, k)
    asked = batch * (4 * width + 12 * k)
    if not screen_pays(H100, shape):
        return [1, *millions(asked + 4 * rows * width, 0, 2 * batch * rows * width)]
    padded, ranked = width + -width % STEP_COLUMNS, batch * RANKED * k
    floors = 2 * 8 * batch * 8 * screen_layout(H100, shape)[0]  # written, and read
    moved = asked + rows * (padded + 12) + floors + 4 * width * min(ranked, rows)
    return [3, *millions(moved, 2 * batch * rows * padded, 2 * ranked * width)]


def ridge(rows: int, width: int, batch: int, k: int) -> list[object]:
    moved = 2 * 4 * width * (min(batch * k, rows) + 2 * batch) + 8 * batch * k * (k + 7)
    return [2, *millions(moved, batch * (k * (k + 9) * width + k**3 / 3 + 4 * k**2))]


def main() -> None:
    for count, shapes, kinds in (
        (search, cases.SEARCH + cases.UNTUNED, ["Integer Mop", "Float64 Mop"]),
        (ridge, cases.RIDGE, ["Float64 Mop"]),
    ):
        print_header(count.__name__, "Pool", "Queries", "K", "Launches", "MB moved", *kinds)
        for rows, width, batch, k in sorted({case[1:5] for case in shapes}):
            print_row(f"{rows:,} × {width:,}", f"{batch:,}", k, *count(rows, width, batch, k))


if __name__ == "__main__":
    main()
