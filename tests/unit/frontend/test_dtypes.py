import numpy as np
import pytest

from codegen.ir.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, widen


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_rounding_a_float32_agrees_with_numpy(dtype):
    values = np.random.default_rng(1).integers(0, 2**32, 300_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(dtype.round(widen(values)), widen(values.astype(dtype.numpy)))


def test_bfloat16_is_rounded_once():
    just_over_a_tie = np.array([1 + 2.0**-8 + 2.0**-40])
    assert BFLOAT16.round(just_over_a_tie) == 1 + 2.0**-7


def test_ulp_is_the_spacing_and_stops_shrinking_at_the_subnormals():
    assert FLOAT32.ulp(np.array([1, -1.99, 2, 0.0])).tolist() == [2.0**-23, 2.0**-23, 2.0**-22, 2.0**-149]
    assert FLOAT16.ulp(np.array([65504, 1e-6])).tolist() == [32, 2.0**-24]
