"""Knobs give defaults, take choices, and note what was asked."""

import pytest

from schedules.knobs import Knob, Knobs
from te.errors import KnobError


def test_a_knob_has_its_chosen_value_or_its_default():
    knobs = Knobs({"inner.rows": 8})
    assert knobs.choose("order", ("ij", "ji")) == "ij"
    assert knobs.within("inner").size("rows", 4, least=2, most=8) == 8
    assert knobs.size("rows", 3, steps=1) == 3
    assert list(knobs.asked.values()) == [
        Knob("order", ("ij", "ji"), "ij", "ij"),
        Knob("inner.rows", (2, 4, 8), 4, 8),
        Knob("rows", (1, 3, 6), 3, 3),
    ]


def test_a_value_that_is_not_an_option_is_refused():
    with pytest.raises(KnobError, match=r"'rows' is one of \(2, 4\), and not 3"):
        Knobs({"rows": 3}).choose("rows", (4, 2))


def test_one_name_is_one_knob():
    knobs = Knobs({"rows": 2})
    assert knobs.choose("rows", (4, 2)) == knobs.choose("rows", (4, 2)) == 2
    with pytest.raises(KnobError, match="two different knobs are named 'rows'"):
        knobs.choose("rows", (4, 8))


@pytest.mark.parametrize("options", [(), [(2, 2), (4, 4)], [None]])
def test_options_are_what_a_record_can_hold(options):
    with pytest.raises(KnobError, match="numbers, bools or strings"):
        Knobs().choose("tile", options)
