import math

import pytest

from forecasting.parameters import catalogue, describe


@pytest.mark.parametrize(
    ("name", "value"),
    [("water_temperature", -2), ("dissolved_oxygen", 35), ("cod", 8500), ("discharge", -300), ("turbidity", 0)],
)
def test_ranges_admit_real_extremes(name, value):
    assert catalogue()[name].low <= value <= catalogue()[name].high


def test_a_parameter_outside_the_catalogue_has_no_unit_or_bounds():
    foam = describe("foam")
    assert (foam.unit, foam.low, foam.high) == ("", -math.inf, math.inf)
