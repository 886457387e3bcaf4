"""Optics: focal length and image height of two lenses, by their powers and spacing."""

from raytracing import Lens, MatrixGroup, Ray, Space, ThickLens


def objective(p):
    path = MatrixGroup([Space(100), Lens(p["f"]), Space(p["gap"]), ThickLens(p["n"], 40, -60, 5), Space(30)])
    return path.effectiveFocalLengths().f1 + path.traceThrough(Ray(y=2, theta=0.01)).y


def arguments():
    return ({"f": 50.0, "gap": 20.0, "n": 1.5},)
