"""Structures: deflection of a cantilever, by its stiffness and its load."""

from Pynite import FEModel3D


def objective(p):
    model = FEModel3D()
    model.add_node("base", 0, 0, 0)
    model.add_node("tip", 120, 0, 0)
    model.add_material("steel", 29000, 11200, 0.3, 2.8e-4)
    model.add_section("bar", 20, 100, p["inertia"], 250)
    model.add_member("beam", "base", "tip", "steel", "bar")
    model.def_support("base", True, True, True, True, True, True)
    model.add_member_dist_load("beam", "Fy", -p["load"], -p["load"])
    model.analyze_linear()
    return model.nodes["tip"].DY["Combo 1"]


def arguments():
    return ({"inertia": 150.0, "load": 0.2},)
