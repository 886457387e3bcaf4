"""Navigation: distance to a port after a leg, by the leg's bearing and length."""

from geopy import distance


def objective(leg):
    there = distance.geodesic(kilometers=leg["length"]).destination((51.5, -0.1), leg["bearing"])
    return distance.great_circle(there, (48.9, 2.4)).miles


def arguments():
    return ({"bearing": 130.0, "length": 200.0},)
