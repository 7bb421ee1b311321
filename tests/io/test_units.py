import pytest
from pandas.testing import assert_frame_equal


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        *[("{} C", "C"), ("{}°C", "°C"), ("{}mg/mL", "mg/mL"), ("{} deg C", "deg C"), ("{}%", "%")],
        *[("{} m2", "m2"), ("{} 1/h", "1/h"), ("{} Stück", "Stück"), ("{}\u00a0€", "€")],
        *[("${:,}", "$"), ("R$ {}", "R$"), ("CHF {}", "CHF")],
    ],
)
def test_one_unit_in_every_cell(read, log, form, unit):
    typed = log.assign(speed=log.speed.map(form.format), cure=log.cure.map(form.format))
    table = read(typed.to_csv(index=False), decimal=".")
    assert_frame_equal(table, log)
    assert table.attrs["romo_units"] == {"speed": unit, "cure": unit}


def test_signs_gaps_and_decimal_commas(read):
    table = read("a;b\n-$1,5;0\n$-2,25;3,5 mM\nn/a;1.200,5 mM\n$4;7 mM\n").fillna(9)
    assert table.to_dict("list") == {"a": [-1.5, -2.25, 9, 4], "b": [0, 3.5, 1200.5, 7]}


def test_a_bare_number_is_in_the_unit_of_the_others(read):
    with pytest.warns(UserWarning, match="'7' to be in kg"):
        assert read("a,y\n5 kg,1\n6 kg,2\n7,4\n")["a"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(("unit", "odd"), [("g", "3 kg"), ("g", "spilt"), ("%", "0.45")])
def test_another_unit_is_an_error(read, unit, odd):
    with pytest.raises(ValueError, match=f"in {unit}, but data row 4 has '{odd}'"):
        read(f"a,y\n5 {unit},1\n6 {unit},1\n7 {unit},1\n{odd},1\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["1a", "2a", "3a"],
        ["4th", "5th"],
        ["2D", "3D"],
        ["1-butanol", "2-butanol"],
        ["5 Jan", "6 Jan"],
        ["30 min", "2 h"] * 2,
        ["2 vials lost", "3 days late", "1 leak"],
        ["007 A", "008 A"],
    ],
)
def test_labels_have_no_unit(read, cells):
    assert read("a,y\n" + "".join(f"{cell},1\n" for cell in cells))["a"].tolist() == cells
