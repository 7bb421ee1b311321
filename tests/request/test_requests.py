"""A request is checked before a fit, and becomes a region after it."""

import pytest

from romo_fast.request.constraints import Request, check_spelling, region_for


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (Request(fixed="laod"), "Did you mean 'load'"),
        (Request(steps={"tmp": 1}), "Did you mean 'temp'"),
        (Request(bounds=[0, 1]), "must be a dict"),
        (Request(constraints="water == cemnt"), "Did you mean 'cement'"),
        (Request(constraints=["temp < 90 or ligand == Z"]), "no value 'Z'"),
        (Request(constraints=["run_id[9] > 1"]), "names no position"),
    ],
)
def test_a_misspelling_needs_no_fit(log, poor, request_, message):
    for rows in None, poor:
        with pytest.raises(ValueError, match=message):
            check_spelling(request_, log, rows)


def test_a_constraint_may_name_what_only_the_rows_have(log, poor):
    request = Request(constraints="temp <= cap or ligand == Z")
    check_spelling(request, log, poor[["load"]].assign(cap=90, ligand="Z"))


def test_linear_parts_become_bounds_and_a_matrix(model, poor):
    text = "not (temp > 10^2 or sum(water, cement) / 2 > 50) and hours >= 3"
    region = region_for(model.schema, model.space, model.habits, poor, Request(constraints=text))
    temp, hours, water = model.schema.find(["temp", "hours", "water"])
    assert (region.high[:, temp] == 100).all() and (region.low[:, hours] == 3).all()
    assert region.matrix[:, water].tolist() == [0.5] and (region.upper == 50).all()
