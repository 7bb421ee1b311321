"""A sequence's mutation map."""

from collections.abc import Iterator

import numpy as np

from romo_fast.model.quantities import Quantity
from romo_fast.report.tables import Entry
from romo_fast.report.wording import Changes, gained

POSITIONS = 24  # in one map: those that were changed most often, or else that matter most


def mutation_maps(
    changes: Changes, goal: Quantity, start: np.ndarray, sizes: np.ndarray
) -> Iterator[Entry]:
    """For each sequence: what one new letter would gain from `start`, and which are suggested."""
    found, inputs = changes.found, changes.inputs
    for source, numbers in found.schema.learned.items():
        if inputs[numbers[0]].position is None:
            continue
        ranked = sorted(numbers, key=lambda n: (-changes.moved[:, n].sum(), -sizes[n]))
        shown = sorted(ranked[:POSITIONS])
        swaps = [(n, code) for n in shown for code in range(len(inputs[n].levels))]
        designs = np.tile(start, (len(swaps) + 1, 1))
        for design, (number, code) in zip(designs[1:], swaps, strict=True):
            design[number] = code
        worth = goal.worth(goal.predict(designs))
        gains = np.nan_to_num(worth[1:] - worth[0])
        cells = {
            (number, inputs[number].levels[code]): {
                "share": gain / (abs(gains).max() or 1),
                "part": gained(goal, gain),
                "own": start[number] == code,
                "count": int((changes.moved[:, number] & (found.after[:, number] == code)).sum()),
            }
            for (number, code), gain in zip(swaps, gains, strict=True)
        }
        letters = sorted({letter for _, letter in cells})
        yield {
            "name": source,
            "letters": letters,
            "hidden": len(numbers) - len(shown),
            "extremes": (gained(goal, gains.max()), gained(goal, gains.min())),
            "lines": {
                f"{changes.cell(n, start[n])}{(inputs[n].position or 0) + 1}": [
                    cells.get((n, letter)) for letter in letters
                ]
                for n in shown
            },
        }
