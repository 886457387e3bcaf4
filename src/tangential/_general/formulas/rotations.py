"""SciPy's rotations and rigid transforms. Each kernel has a twin in Python, which SciPy keeps for other arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, follows, verified


def _by_twin(module: str, name: str) -> None:
    @follows(f"scipy.spatial.transform.{module}_cy: {name}")
    def twin(result: Any, /, *arguments: Any, **keywords: Any) -> Any:
        found = getattr(getattr(scipy.spatial.transform, f"{module}_xp"), name)(*arguments, **keywords)
        return tuple(map(_signed, result, found)) if isinstance(result, tuple) else _signed(result, found)


def _signed(result: Any, found: Any) -> Any:
    """A quaternion and its negative are the same rotation."""
    if result is None or np.size(result) != np.size(found):
        return verified(np.inf, np.sum(found)) if found is not None else None
    found = np.reshape(found, np.shape(result))
    if np.shape(result)[-1:] == (4,):
        found = found * np.where(np.sum(constant(found) * result, -1, keepdims=True) < 0, -1.0, 1.0)
    return verified(result, found)


for _name in ("quat", "matrix", "rotvec", "mrp", "euler", "davenport"):
    _by_twin("_rotation", f"from_{_name}")
    _by_twin("_rotation", f"as_{_name}")
for _name in ("inv", "magnitude", "mean", "apply", "align_vectors", "pow", "compose_quat"):
    _by_twin("_rotation", _name)
for _name in ("from_matrix", "from_rotation", "from_translation", "compose_transforms", "inv", "apply", "pow"):
    _by_twin("_rigid_transform", _name)
