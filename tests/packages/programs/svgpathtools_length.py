"""Drawing: length and curvature of a curve, by its control points."""

from svgpathtools import CubicBezier


def objective(p):
    curve = CubicBezier(0j, complex(p[0], p[1]), complex(p[2], p[3]), 3 + 1j)
    return curve.length() + curve.curvature(0.3) + abs(curve.point(0.6))


def arguments():
    return ([0.8, 1.5, 2.1, -0.7],)
