import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from storage.packing import pack, unpack


def test_seven_digits_come_back_exactly():
    values = [0.0, 7.25, -0.001234567, 1234.567, 9999999.0, 1e-12]
    assert unpack(pack(np.array(values))).tolist() == values


@given(st.floats(-1e30, 1e30))
def test_any_number_keeps_seven_digits(value):
    assert unpack(pack(np.array([value])))[0] == pytest.approx(value, rel=5.1e-7, abs=1e-36)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_what_cannot_be_kept_is_refused(value):
    with pytest.raises(ValueError, match="not finite, or too large"):
        pack(np.array([1.0, value]))
