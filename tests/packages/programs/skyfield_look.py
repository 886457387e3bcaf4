"""Astronomy: a star's altitude, by the observer's place."""

import numpy as np
from skyfield.api import load, wgs84
from skyfield.positionlib import position_of_radec

time = load.timescale().utc(2024, 3, 1, 22)


def objective(place):
    site = wgs84.latlon(place[0], place[1], elevation_m=place[2])
    direction = site.rotation_at(time) @ position_of_radec(5.9, 7.4).xyz.au
    return np.arcsin(direction[2] / np.linalg.norm(direction)) + site.at(time).distance().km / 1e3


def arguments():
    return ([47.0, 8.0, 400.0],)
