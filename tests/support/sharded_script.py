"""A user's script, for tests/test_sharding.py to run as a file and as a notebook's cell. It names its executor."""

import math
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

import tangential as tg

SCALE = 1.0


def snap(x):
    return float(math.floor(x))


@tg.derivative(of=snap)
def straight_through(x):
    return tg.ValueWithDifferential(snap(x), lambda dx: dx)


@dataclass
class Model(tg.Differentiable):
    weight: np.ndarray
    offset: float

    def __call__(self, rows):
        return SCALE * (rows @ self.weight) + snap(self.offset)


def total(model, rows):
    if len(rows) == 0:
        raise LookupError("an empty shard")
    return np.sum(model(rows))


def check(executor, place):
    global SCALE
    rows = [np.ones((2, 2)), np.ones((2, 2)), np.array([[1.0, 5.0]])]
    shards = place(rows)
    model, summed = Model(np.array([1.0, 2.0]), 1.5), tg.summed_value_with_gradient(total, executor)
    for SCALE in (1.0, 1.0, 2.0):
        value, gradient = summed(model, shards)
        assert value == sum(total(model, each) for each in rows)
        assert gradient == Model.TangentVector(weight=SCALE * np.array([5.0, 9.0]), offset=5.0), gradient
        model.move(along=0.25 * gradient)
    try:
        summed(model, [rows[0], np.ones((0, 2))])
    except LookupError as error:
        print("Passed, and caught", error)


if __name__ == "__main__" and sys.argv[-1] == "processes":
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        check(pool, list)
elif __name__ == "__main__":
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        check(client.get_executor(), client.scatter)
