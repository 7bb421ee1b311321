"""Convex pieces of a region whose rules have `or`, `!=` or counts.

A piece takes one branch of each choice, and names the columns that may change or be nonzero. It
then has only bounds and linear constraints, which the usual search keeps exactly. A *guide* is a
design that says which branches to prefer; later draws stray from their guides more and more.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from romo_fast.optimize.repair import settle
from romo_fast.space import Region
from romo_fast.space.expressions import (
    And,
    Call,
    Changed,
    Comparison,
    Condition,
    Expression,
    HasLabel,
    Leaf,
    Number,
    Variable,
)
from romo_fast.space.rules import Known, design_value, differ

PIECES, DRAWS = 12, 400  # for each row: the most that are searched, and that are tried
PATIENCE = 40  # draws in a row that find no new piece, once there is one
STRAYING = 12  # draws, after which chance counts as much as the guide
INSIDE = 0.01  # of a grid step: how far a strict inequality keeps from its end
_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class NoDesignError(ValueError):
    """Its argument is the row's position."""


def draw_pieces(
    region: Region, guides: np.ndarray, promise: np.ndarray, most: int = PIECES
) -> tuple[Region, np.ndarray, np.ndarray]:
    """A region with a row for each piece, each piece's own row, and a feasible design in each.

    guides: (rows, count, columns), best first. promise: (rows, columns), of changing each.
    """
    found = []
    for row in range(len(region.own)):
        if not (drawn := list(islice(_pieces(region[[row]], guides[row], promise[row]), most))):
            raise NoDesignError(row)
        found += [(row, piece, design) for piece, design in drawn]
    owners, pieces, designs = zip(*found, strict=True)
    return _joined(region[list(owners)], pieces), np.array(owners), np.vstack(designs)


def can_be_drawn(condition: Condition) -> bool:
    """Whether its comparisons are all linear in the free columns, or counts of them."""
    nodes = (node for node in condition.walk() if isinstance(node, Comparison))
    for node in nodes:
        terms = node.map_leaves(lambda leaf: Number(2.0) if isinstance(leaf, Known) else leaf)
        count = _counted(terms)
        if count is None and terms.difference.linear() is None:
            return False
    return True


def _pieces(row: Region, guides: np.ndarray, promise: np.ndarray) -> Iterator[tuple]:
    def numbered(leaf: Leaf) -> Expression:
        return Number(float(row.known[0, leaf.column])) if isinstance(leaf, Known) else leaf

    rules, rng = And(row.rules).map_leaves(numbered), np.random.default_rng(0)
    seen, last = set(), DRAWS
    for draw in range(DRAWS):
        if draw > last + PATIENCE:
            return
        guide = row.own[0] if draw == 1 else guides[draw // 2 % len(guides) if draw % 2 else 0]
        piece = _Piece(row, guide, promise, rng, (draw // 2) / STRAYING * 2)
        piece.require(rules)
        if (key := piece.key()) in seen or (piece.low > piece.high).any():
            continue
        seen.add(key)
        region = _joined(row, [piece])
        design = settle(region, np.where(np.isnan(guide), region.nearest_own(), guide))
        complete = ~np.isnan(design) | region.pinned | ~row.free
        if complete.all() and row.meets_rules(design)[0]:
            last = draw
            yield piece, design


class _Piece:
    def __init__(
        self,
        row: Region,
        guide: np.ndarray,
        promise: np.ndarray,
        rng: np.random.Generator,
        straying: float,
    ) -> None:
        self.row, self.own, self.guide, self.promise = row, row.own[0], guide, promise
        self.rng, self.straying = rng, straying
        self.low, self.high = row.low[0].copy(), row.high[0].copy()
        self.linear: dict[tuple[float, ...], tuple[float, float]] = {}

    def key(self) -> tuple:
        return self.low.tobytes(), self.high.tobytes(), tuple(self.linear.items())

    def require(self, condition: Condition) -> None:
        if isinstance(condition, And):  # counts last, when it is known which columns must move
            for part in sorted(condition.parts, key=lambda part: _counted(part) is not None):
                self.require(part)
        elif not isinstance(condition, Comparison):
            self.require(self._branch(condition.parts))  # type: ignore[arg-type]
        elif (count := _counted(condition)) is not None:
            self._count(*count)
        elif terms := condition.difference.linear():
            self._compare(condition, terms)

    def _branch(self, options: tuple[Condition, ...]) -> Condition:
        if self.rng.random() < self.straying / (1 + self.straying):
            return options[self.rng.integers(len(options))]
        return min(options, key=lambda option: float(np.sum(option.violation(self._look_up))))

    def _look_up(self, leaf: Leaf) -> np.ndarray:
        if isinstance(leaf, Changed):
            return differ(self.guide, self.own).sum()
        return design_value(self.guide[None], leaf)

    def _compare(self, comparison: Comparison, terms: dict[Leaf | None, float]) -> None:
        relation, limit, matrix = (
            comparison.relation,
            -terms.pop(None, 0.0),
            np.zeros(len(self.own)),
        )
        labels = [leaf for leaf in terms if isinstance(leaf, HasLabel)]
        if len(terms) == len(labels) == 1:  # a code is or is not the label's
            holds = comparison.holds(lambda _: np.array([0.0, 1.0]))
            if holds[0] != holds[1]:
                sides = Variable(labels[0].key), Number(labels[0].label)  # type: ignore[arg-type]
                self.require(Comparison("==" if holds[1] else "!=", sides))
            return
        if relation == "!=":
            sides = comparison.parts  # type: ignore[assignment]
            return self.require(self._branch((Comparison("<", sides), Comparison(">", sides))))
        for leaf, coefficient in terms.items():
            if isinstance(leaf, Variable):
                matrix[leaf.key] = coefficient
            elif isinstance(leaf, HasLabel):  # in a sum of tests, each is settled by chance
                has = self._branch(tuple(Comparison(r, (leaf, Number(1))) for r in ("==", "!=")))
                self.require(has)
                limit -= coefficient * (has.relation == "==")  # type: ignore[attr-defined]
        if not len(columns := np.flatnonzero(matrix)):
            return
        inside = INSIDE * abs(matrix * self.row.grid)[columns].min() * ("=" not in relation)
        lower = -math.inf if "<" in relation else limit + inside
        upper = math.inf if ">" in relation else limit - inside
        if len(columns) == 1:
            self._narrow(columns[0], *sorted(end / matrix[columns[0]] for end in (lower, upper)))
        else:
            before = self.linear.get(tuple(matrix), (lower, upper))
            self.linear[tuple(matrix)] = max(lower, before[0]), min(upper, before[1])

    def _narrow(
        self, columns: np.ndarray, low: np.ndarray | float, high: np.ndarray | float
    ) -> None:
        self.low[columns] = np.maximum(self.low[columns], low)
        self.high[columns] = np.minimum(self.high[columns], high)

    def _count(self, count: Expression, relation: str, limit: float) -> None:
        """Leaves the most promising columns free, and holds the others where they do not count."""
        if isinstance(count, Call):
            limit -= sum(part.value != 0 for part in count.parts if isinstance(part, Number))
            columns = np.array([p.key for p in count.parts if isinstance(p, Variable)], int)
            idle, can_idle = np.zeros(len(columns)), np.ones(len(columns), bool)
            promise = abs(np.nan_to_num(self.guide[columns]))
        else:
            columns = np.flatnonzero(self.row.free)
            idle, can_idle = self.own[columns], self.row.own_is_valid()[0, columns]
            promise = self.promise[columns]
        can_idle &= ~((idle < self.low[columns]) | (self.high[columns] < idle))
        ranks = np.argsort(-promise, kind="stable").argsort()
        noisy = np.log1p(ranks) + self.straying * self.rng.gumbel(size=len(ranks))
        settled = ~differ(self.low[columns], idle) & ~differ(self.high[columns], idle)
        order = np.lexsort((noisy, settled, can_idle))
        if ">" not in relation and relation != "!=":
            held = order[max(math.ceil(limit) - 1 if relation == "<" else math.floor(limit), 0) :]
            self._narrow(columns[held], idle[held], idle[held])
        if "<" not in relation:
            for at in order[
                : max(math.floor(limit) + 1 if relation == ">" else math.ceil(limit), 0)
            ]:
                self.require(Comparison("!=", (Variable(int(columns[at])), Number(idle[at]))))


def _counted(condition: Condition) -> tuple[Expression, str, float] | None:
    """The count, relation and number, if it compares `changed()` or `nonzero(...)` with one."""
    if isinstance(condition, Comparison):
        relations = condition.relation, _FLIPPED[condition.relation]
        for (count, other), relation in zip(
            (condition.parts, condition.parts[::-1]), relations, strict=True
        ):
            nonzero = isinstance(count, Call) and count.function == "nonzero"
            simple = nonzero and all(isinstance(p, Variable | Number) for p in count.parts)  # type: ignore[attr-defined]
            if (simple or isinstance(count, Changed)) and not other.leaves():
                return count, relation, float(other.evaluate(lambda _: 0.0))
    return None


def _joined(rows: Region, pieces: list[_Piece] | tuple[_Piece, ...]) -> Region:
    """Each row narrowed to its piece. A constraint that only other pieces have is left open."""
    added = list(dict.fromkeys(key for piece in pieces for key in piece.linear))
    ends = [[piece.linear.get(key, (-math.inf, math.inf)) for key in added] for piece in pieces]
    lower, upper = np.reshape(ends, (len(pieces), len(added), 2)).transpose(2, 0, 1)
    return replace(
        rows,
        low=np.array([piece.low for piece in pieces]),
        high=np.array([piece.high for piece in pieces]),
        matrix=np.vstack([rows.matrix, *added]),
        lower=np.hstack([rows.lower, lower]),
        upper=np.hstack([rows.upper, upper]),
        rules=(),
    )
