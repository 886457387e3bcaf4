"""The value and gradient of a sum over shards of data, on an executor."""

import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np

import tangential as tg

__all__ = ["summed_value_with_gradient"]


def summed_value_with_gradient(
    f: Callable[[Any, Any], Any], executor: Executor
) -> Callable[[Any, Iterable[Any]], tuple[Any, Any]]:
    """A function of `(model, shards)` that gives the sum of `f(model, shard)` and its gradient for `model`.

    Each shard is one task. The sum is taken in the order of the shards, so it does not depend on which finishes first.
    With Dask, a shard may be a future from `client.scatter`, and then stays on its worker.
    """

    def summed(model: Any, shards: Iterable[Any]) -> tuple[Any, Any]:
        model = float(model) if type(model) is int else model
        gradient, unflatten = tg.flatten(tg.zero_tangent_vector(model))
        task = tg.portable(_on_shard, f, model)
        value = 0.0
        futures = []
        try:
            for shard in shards:
                # Dask would merge tasks whose arguments are equal.
                futures.append(executor.submit(task, shard, uuid.uuid4().hex))
            for future in futures:
                shard_value, shard_gradient = future.result()
                value = value + shard_value
                gradient += shard_gradient
        except BaseException:
            for future in futures:
                future.cancel()
            raise
        return value, unflatten(gradient)

    return summed


def _on_shard(f: Callable[[Any, Any], Any], model: Any, shard: Any, _task_name: str) -> tuple[Any, np.ndarray]:
    value, gradient = tg.value_with_gradient(lambda model, shard: f(model, shard))(model, shard)
    # As a vector, because a script's classes would come back as copies.
    return value, tg.flatten(gradient)[0]
