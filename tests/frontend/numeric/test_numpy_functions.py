import numpy as np
import pytest

import tangential as tg


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * np.zeros(2, dtype=[("mass", float)])["mass"].sum(),
        lambda x: x * np.zeros(2, dtype={"names": ["mass"], "formats": [float]})["mass"].sum(),
    ],
)
def test_named_fields_are_refused_with_the_fix(function):
    with pytest.raises(tg.DifferentiationError, match=r"(?s)named fields.*dataclass"):
        tg.gradient(function)(1.0)
