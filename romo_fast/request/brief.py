"""What a user tells `fit` beside the goals. A model keeps it, for its limits and for a refit."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from romo_fast.data.patterns import spelt_out
from romo_fast.data.schema import Roles, listed
from romo_fast.request.constraints import Request
from romo_fast.request.goals import Goal

LISTS = "outcomes", "ignore", "sequences", "adjust", "fixed"  # the roles that take several columns


class Brief(NamedTuple):
    """Patterns stay as they were given, so that they also match the columns of a later log."""

    roles: Roles
    ranges: Mapping[Any, Any] | None = None
    descriptors: Mapping[Any, Any] | None = None
    limits: Request = Request()


def with_lists(roles: Roles) -> Roles:
    """In a form that can be read twice, and saved."""
    given = ((role, getattr(roles, role)) for role in LISTS)
    lists: Any = {role: listed(names) for role, names in given if names is not None}
    return roles._replace(**lists)


def without_patterns(roles: Roles, goals: list[Goal], columns: pd.Index) -> Roles:
    """A pattern takes no column that is a goal, or that has another role by name."""
    rivals = [role for role in LISTS if role != "sequences"]
    single: list[Hashable] = [goal.name for goal in goals if goal.name in columns]
    single += [name for name in (roles.group, roles.order) if name not in (None, False)]
    *lists, _ = spelt_out([*(getattr(roles, role) for role in rivals), single], columns)
    spelt: Any = dict(zip(rivals, lists, strict=True))
    return roles._replace(sequences=spelt_out([roles.sequences], columns)[0], **spelt)
