"""Hill climbing on exact values, with no gradient.

A *move* gives one column another value. Each round ranks all moves roughly, and then tries the
best singly, several at once, and in pairs, since one column alone cannot move under an equality.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from romo_fast.optimize.objective import Objective, block_size, evaluate, evaluate_where
from romo_fast.space import Region, Space
from romo_fast.space.region import multiple
from romo_fast.space.rules import differ

SINGLES, PAIRS = 6, 12  # how many are tried in a round
PAIRED = 24  # the best moves, among which pairs are sought
ROUNDS = 24
# A long sequence has too many moves to try on every design. Past so many columns, all are tried on
# one, and each design then tries only those that did best there.
MANY_COLUMNS, MOST_TRIED = 32, 128
UNTRIED = 1e-3  # scales a guessed gain, so that it ranks behind the known ones
SMALLEST_GAIN = 1e-3  # in deviations
STRIDES = 0.4, 0.08  # in deviations: a real column's moves, which find what has no gradient


class Moves(NamedTuple):
    columns: np.ndarray  # (moves,)
    targets: np.ndarray  # (designs, moves)
    allowed: np.ndarray
    guesses: np.ndarray | None = None  # of the gains, if there are too many moves to try


Proposer = Callable[[Region, np.ndarray], Moves]  # for designs, each with its row of a region


def level_moves(columns: list[int], objective: Objective, whole: Region) -> Proposer:
    """To any other level."""
    levels = [whole.levels[column] for column in columns]
    owners = np.repeat(np.array(columns, int), [len(values) for values in levels])
    targets = np.concatenate([np.empty(0), *levels])

    @cache
    def effects() -> np.ndarray:
        first, moves = whole[:1].nearest_own(), Moves(owners, targets[None], np.array(True))
        gains = _rough_gains(objective, first, np.zeros(1, int), moves)[0]
        return np.where(gains > -np.inf, gains, 0)

    def propose(region: Region, designs: np.ndarray) -> Moves:
        allowed = (region.low[:, owners] <= targets) & (targets <= region.high[:, owners])
        moves = Moves(owners, np.broadcast_to(targets, allowed.shape), allowed)
        if len(columns) <= MANY_COLUMNS or allowed.sum(1).max() <= len(columns) + MOST_TRIED:
            return moves
        now, (design, move) = np.zeros_like(designs), np.nonzero(designs[:, owners] == targets)
        now[design, owners[move]] = effects()[move]
        return moves._replace(guesses=effects() - now[:, owners])

    return propose


def moves_to(targets: np.ndarray) -> Proposer:
    """Each column to its value in one target for each design."""
    return lambda region, _: Moves(np.arange(targets.shape[1]), targets, targets == targets)


def nearby_moves(space: Space, notched: np.ndarray, strided: np.ndarray) -> Proposer:
    """To the next step or level, by a stride, across a gap, or to a blank."""

    def propose(region: Region, designs: np.ndarray) -> Moves:
        options = [(notched, _adjacent(region, designs, sign)) for sign in (1, -1)]
        for size in np.outer(STRIDES, [1, -1]).flat if strided.any() else ():
            moved = designs + size * space.stride(designs)
            options.append((strided, region.snap(moved)))
        options = [(mask, region.leave_gaps(targets)) for mask, targets in options]
        for column, *edges in (gap for gap in region.gaps if strided[gap.column]):
            mask = np.arange(len(region.free)) == column
            options += [(mask, region.snap(np.full_like(designs, edge))) for edge in edges]
        columns = np.concatenate([np.flatnonzero(mask) for mask, _ in options])
        targets = np.hstack([targets[:, mask] for mask, targets in options])
        blanks = np.flatnonzero(region.may_be_blank & region.free & ~region.coupled)
        return Moves(
            np.r_[columns, blanks],
            np.pad(targets, ((0, 0), (0, len(blanks))), constant_values=np.nan),
            np.pad(targets == targets, ((0, 0), (0, len(blanks))), constant_values=True),
        )

    return propose


def climb(
    objective: Objective, designs: np.ndarray, rows: np.ndarray, region: Region, propose: Proposer
) -> tuple[np.ndarray, np.ndarray]:
    """Move while that gains, and keeps the linear constraints. Returns designs and values."""
    designs, active = designs.copy(), np.arange(len(designs))
    values = evaluate(objective.value, designs, rows)
    for _ in range(ROUNDS):
        now, part = designs[active], region[rows[active]]
        if not len((moves := propose(part, now)).columns):
            break
        gains = _rough_gains(objective, now, rows[active], moves)
        candidates, wanted = _shortlist(part, now, moves, gains)
        tried = evaluate_where(objective.value, candidates, rows[active], wanted)
        better = tried.max(1) > values[active] + SMALLEST_GAIN
        if not len(active := active[better]):
            break
        designs[active] = candidates[better, tried.argmax(1)[better]]
        values[active] = tried.max(1)[better]
    return designs, values


def column_promise(objective: Objective, region: Region, proposers: list[Proposer]) -> np.ndarray:
    """(rows, columns): the most that each row roughly gains by moving that column alone."""
    promise, each = np.zeros_like(region.own), np.arange(len(region.own))
    for moves in (propose(region, region.own) for propose in proposers):
        gains = _rough_gains(objective, region.own, each, moves)
        np.fmax.at(promise, (each[:, None], moves.columns), gains)
    return promise


def _rough_gains(
    objective: Objective, designs: np.ndarray, rows: np.ndarray, moves: Moves
) -> np.ndarray:
    """(designs, moves): of each move alone, or -inf."""
    gains = np.full(moves.targets.shape, -np.inf)
    tried = moves.allowed & differ(designs[:, moves.columns], moves.targets)
    before = evaluate(objective.rough, designs, rows)
    if moves.guesses is not None:
        gains[tried] = UNTRIED * moves.guesses[tried]
        np.put_along_axis(tried, np.argpartition(-gains, MOST_TRIED)[:, MOST_TRIED:], False, 1)
    places, size = np.argwhere(tried), block_size(designs.shape[1])
    for design, move in (places[at : at + size].T for at in range(0, len(places), size)):
        moved = designs[design]
        moved[np.arange(len(design)), moves.columns[move]] = moves.targets[design, move]
        gains[design, move] = evaluate(objective.rough, moved, rows[design]) - before[design]
    return gains


def _shortlist(
    region: Region, designs: np.ndarray, moves: Moves, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Candidates (designs, slots, columns), and which slots are filled."""
    order = np.argsort(-gains, 1, kind="stable")
    gains, columns = np.take_along_axis(gains, order, 1), moves.columns[order]
    targets, each = np.take_along_axis(moves.targets, order, 1), np.arange(len(designs))[:, None]

    first, second, possible = _best_pairs(region, designs, columns, targets, gains)
    paired = designs[:, None].repeat(first.shape[1], 1)
    for move in (first, second):
        paired[each, np.arange(move.shape[1]), columns[each, move]] = targets[each, move]

    # The best 2, 4, 8... moves at once. Of several in one column, the best is written last.
    alone = (gains > 0) & ~region.coupled[columns]
    counts, together = 2 ** np.arange(1, 1 + int(alone.sum(1).max()).bit_length()), []
    for count in counts:
        design, move = np.nonzero(alone & (alone.cumsum(1) <= count))
        together.append(designs[:, None].copy())
        together[-1][design[::-1], 0, columns[design, move][::-1]] = targets[design, move][::-1]
    enough = alone.sum(1, keepdims=True) > counts // 2
    return np.concatenate([paired, *together], 1), np.hstack([possible, enough])


def _best_pairs(
    region: Region, designs: np.ndarray, columns: np.ndarray, targets: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of moves that are sorted best first: the most promising that keep the linear constraints.
    A move paired with itself is made once."""
    if not region.coupled[columns[0]].any():
        singles = np.tile(np.arange(min(SINGLES, gains.shape[1])), (len(designs), 1))
        return singles, singles, gains[:, :SINGLES] > -np.inf
    first, second = np.triu_indices(min(PAIRED, gains.shape[1]))
    single, columns = first == second, columns[:, :PAIRED]
    changes = np.nan_to_num(targets[:, :PAIRED] - np.take_along_axis(designs, columns, 1))
    effects = changes[..., None] * region.matrix.T[columns]
    totals = (np.nan_to_num(designs) @ region.matrix.T)[:, None] + effects[:, first]
    totals += effects[:, second] * ~single[:, None]
    slack = 1e-11 * abs(effects).max(1, keepdims=True)
    meets = (region.lower[:, None] - slack <= totals) & (totals <= region.upper[:, None] + slack)
    feasible = meets.all(2) & (single | (columns[:, first] != columns[:, second]))
    promise = np.where(feasible, gains[:, first] + np.where(single, 0, gains[:, second]), -np.inf)
    chosen = np.argsort(-promise, 1, kind="stable")[:, :PAIRS]
    return first[chosen], second[chosen], np.take_along_axis(promise, chosen, 1) > -np.inf


def _adjacent(region: Region, designs: np.ndarray, sign: int) -> np.ndarray:
    """Each value's next step or level up or down; NaN at a bound."""
    adjacent = multiple(np.rint(designs / region.grid) + sign, region.grid)
    for column, levels in region.levels.items():
        places = np.searchsorted(levels, designs[:, column]) + sign
        adjacent[:, column] = np.append(levels, [np.nan, np.nan])[places]
    return np.where(region.within(adjacent), adjacent, np.nan)
