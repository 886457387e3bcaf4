"""Time the operations on nested values at 1,000 and 10,000 leaves. Exits with 1 unless all are linear."""

import timeit
from dataclasses import dataclass

import numpy as np

import tangential as tg

SIZES = (1_000, 10_000)
LARGEST_RATIO = 20  # linear time gives 10, and quadratic 100


@dataclass
class Layer:
    weight: np.ndarray
    bias: float


@dataclass
class Model:
    layers: list[Layer]


def operations(leaves):
    model = Model([Layer(np.ones(4), 0.0) for _ in range(leaves // 2)])
    memory = np.ones(leaves + 4)
    overlapping = Model([Layer(memory[2 * index : 2 * index + 4], 0.0) for index in range(leaves // 2)])
    tangent = tg.zero_tangent_vector(model) + 1.0
    vector, unflatten = tg.flatten(model)
    return {
        "zero_tangent_vector": lambda: tg.zero_tangent_vector(model),
        "t + t": lambda: tangent + tangent,
        "np.sqrt(t)": lambda: np.sqrt(tangent),
        "inner": lambda: tg.inner(tangent, tangent),
        "move": lambda: tg.move(model, along=tangent),
        "moved": lambda: tg.moved(model, along=tangent),
        "moved, tied views": lambda: tg.moved(overlapping, along=tangent),
        "sum_tied, tied views": lambda: tg.sum_tied(overlapping, tangent),
        "key_paths": lambda: tg.key_paths(model),
        "flatten": lambda: tg.flatten(model),
        "unflatten": lambda: unflatten(vector),
        "gradient": lambda: tg.gradient(tg.norm)(model),
    }


def main():
    small, large = map(operations, SIZES)
    print(f"{'Milliseconds':22}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>8}")
    too_slow = []
    for name in small:
        few, many = (min(timeit.repeat(runs[name], number=1, repeat=4)) for runs in (small, large))
        print(f"{name:22}{1e3 * few:10.1f}{1e3 * many:10.1f}{many / few:8.1f}", flush=True)
        if many / few > LARGEST_RATIO:
            too_slow.append(name)
    if too_slow:
        raise SystemExit(f"Not linear: {', '.join(too_slow)}")


if __name__ == "__main__":
    main()
