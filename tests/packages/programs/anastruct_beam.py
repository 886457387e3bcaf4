"""Structures: sag of a frame, by its stiffness and its load."""

from anastruct import SystemElements


def objective(p):
    frame = SystemElements(EA=15000.0, EI=p["EI"])
    frame.add_element([[0, 0], [0, 4]])
    frame.add_element([[0, 4], [5, 4]], EI=2 * p["EI"])
    frame.add_support_fixed(1)
    frame.point_load(3, Fy=-p["load"])
    frame.solve()
    return frame.get_node_displacements(3)["uy"]


def arguments():
    return ({"EI": 5000.0, "load": 10.0},)
