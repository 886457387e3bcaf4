"""Lens design: the spot size of rays traced through spherical surfaces, with a small vector class."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Vec:
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    def __iter__(self):
        return iter(astuple(self))

    def __add__(self, other):
        return Vec(*(a + b for a, b in zip(self, other)))

    def __rmul__(self, scale):
        return Vec(*[scale * a for a in self])

    def __sub__(self, other):
        return self + -1 * other

    def __matmul__(self, other):
        return math.fsum(a * b for a, b in zip(self, other))

    def __abs__(self):
        return math.hypot(*self)


class Missed(Exception):
    pass


def refract(point, direction, vertex, radius, ratio):
    centre = Vec(z=vertex + radius)
    offset = point - centre
    along = offset @ direction
    discriminant = along**2 - offset @ offset + radius**2
    if discriminant < 0:
        raise Missed("the ray passes the surface")
    point = point + (-along - math.copysign(discriminant**0.5, radius)) * direction
    normal = (1 / radius) * (centre - point)
    cosine = normal @ direction
    if (inside := 1 - ratio**2 * (1 - cosine**2)) < 0:
        raise Missed("total internal reflection")
    return point, ratio * direction + (inside**0.5 - ratio * cosine) * normal


def objective(surfaces, rays=60, aperture=24.0):
    hits, lost = [], 0
    for k in range(rays):
        r, angle = aperture * math.sqrt((k + 0.5) / rays), k * math.pi * (3 - 5**0.5)
        point, direction = Vec(r * math.cos(angle), r * math.sin(angle), -10), Vec(0, 0.02, 1)
        direction, vertex, index = (1 / abs(direction)) * direction, 0, 1
        try:
            for radius, thickness, following in surfaces:
                point, direction = refract(point, direction, vertex, radius, index / following)
                vertex, index = vertex + thickness, following
        except Missed:
            lost += 1
            continue
        hits.append(point + (vertex - point.z) / direction.z * direction)
    centroid = (1 / len(hits)) * sum(hits, Vec())
    return math.sqrt(sum(abs(hit - centroid) ** 2 for hit in hits) / len(hits)) + lost


def arguments():
    return ([(61.5, 6.0, 1.517), (-22.6, 2.5, 1.649), (-129.9, 97.0, 1.0)],)
