"""Derivatives of elementwise functions by mpmath, and points that reach into their tails."""

import itertools

import mpmath
import numpy as np

DIGITS = (100, 250, 700, 1600)


def _differences(function, point, digits):
    # A complex step is along the ray from 0, so it crosses no cut.
    steps = [(mpmath.sign(x) or 1) * mpmath.ldexp(1, -84 + min(mpmath.mag(x or 1), 0)) for x in point]
    places = range(len(point))

    def at(*moves):
        moved = list(point)
        for place, sign in moves:
            moved[place] += sign * steps[place]
        return function(*moved)

    middle, sides = at(), [(at((i, 1)), at((i, -1))) for i in places]
    changes = {(i,): (above - below) / 2 for i, (above, below) in enumerate(sides)}
    changes |= {(i, i): above - 2 * middle + below for i, (above, below) in enumerate(sides)}
    for i, j in itertools.combinations(places, 2):
        changes[i, j] = changes[j, i] = sum(a * b * at((i, a), (j, b)) for a in (1, -1) for b in (1, -1)) / 4
    # Near 0, mpmath's complex inverse functions are accurate only relative to 1.
    noise = max(abs(middle), abs(sides[0][0]), isinstance(point[0], mpmath.mpc)) * mpmath.mpf(10) ** (20 - digits)
    sizes = {key: mpmath.fprod(steps[place] for place in key) for key in changes}
    is_settled = all(abs(changes[key]) > noise or noise / abs(sizes[key]) < mpmath.mpf(10) ** -320 for key in changes)
    return {(): middle} | {key: changes[key] / sizes[key] * (abs(changes[key]) > noise) for key in changes}, is_settled


def exact(function, point):
    """The value and the first two derivatives, each under the places of the arguments that it is in."""
    # A large argument takes digits to hold the step, and to be squared in an exponent.
    spare = int(2 * np.log10(max(1.0, *map(abs, point))))
    for digits in DIGITS:
        with mpmath.workdps(digits + spare):
            found, is_settled = _differences(function, [mpmath.mpmathify(x) for x in point], digits)
        if is_settled:
            break
    return found


class Range:
    """Numbers at a distance from `origin` that is between `low` and `high`, on the given sides, and a few more."""

    def __init__(self, low=0.0, high=np.inf, sides=(1, -1), origin=0.0, also=()):
        self.low, self.high, self.sides, self.origin, self.also = low, high, sides, origin, also

    def draw(self, generator, count, dtype):
        """A third are from the whole range, and a third from where an exponential is in range."""
        limits = np.finfo(dtype)
        low = max(self.low, 4 * float(limits.tiny), abs(self.origin) * float(limits.eps))
        high = min(self.high, float(limits.max) / 4)
        bounds = np.clip([(low, high), (0.02, np.log(float(limits.max))), (1e-9, 1e9)], low, high)
        sizes = np.exp([generator.uniform(*np.log(bounds[turn % 3])) for turn in range(count)])
        numbers = self.origin + generator.permutation(sizes) * generator.choice(self.sides, count)
        numbers[: len(self.also)] = self.also
        return numbers.astype(dtype)
