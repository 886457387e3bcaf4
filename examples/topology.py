"""Find the stiffest shape for a beam, by differentiating a finite-element model that is written with `scipy.sparse`.

This is the right half of a beam that is supported at its ends and loaded in the middle. Each square element has a
density, and its stiffness goes as the cube of that, so that grey material does not pay.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

import tangential as tg

MATERIAL, POISSONS_RATIO, LARGEST_MOVE, STEPS = 0.5, 0.3, 0.2, 80
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness():
    """Of a unit square in plane stress, by Gauss's rule."""
    nu, signs = POISSONS_RATIO, 2 * CORNERS - 1
    law, total = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2), np.zeros((8, 8))
    for point in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        by_x, by_y = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strains = np.zeros((3, 8))
        strains[0, ::2], strains[1, 1::2], strains[2, ::2], strains[2, 1::2] = by_x, by_y, by_y, by_x
        total += strains.T @ law @ strains / 4
    return total


class Beam:
    def __init__(self, width, height):
        freedoms = np.arange(2 * (width + 1) * (height + 1)).reshape(width + 1, height + 1, 2)
        corners = [freedoms[x : x + width, y : y + height] for x, y in CORNERS]
        of_elements = np.concatenate(corners, axis=2).reshape(-1, 8)
        self.places = np.repeat(of_elements, 8, axis=1).ravel(), np.tile(of_elements, 8).ravel()
        self.free = np.setdiff1d(freedoms, [*freedoms[0, :, 0], freedoms[-1, 0, 1]])
        self.load = -1.0 * (self.free == freedoms[0, -1, 1])
        self.element, self.blur = element_stiffness().ravel(), height / 40 + 0.3

    def density(self, design):
        return ndimage.gaussian_filter(design, self.blur)

    def compliance(self, design):
        """The work that the load does."""
        entries = np.outer(1e-9 + self.density(design) ** 3, self.element).ravel()
        stiffness = sparse.coo_array((entries, self.places)).tocsc()
        return self.load @ spsolve(stiffness[self.free][:, self.free], self.load)


def improved(design, gradient):
    """Moves material to where it saves the most work, at the price that keeps its amount."""
    low, high = np.maximum(design - LARGEST_MOVE, 1e-3), np.minimum(design + LARGEST_MOVE, 1.0)

    def at(log_price):
        return np.clip(design * np.sqrt(np.abs(gradient) / np.exp(log_price)), low, high)

    return at(optimize.brentq(lambda log_price: at(log_price).mean() - MATERIAL, -40, 40))


def main():
    parser = argparse.ArgumentParser(description="Find the stiffest shape for a beam.")
    parser.add_argument("picture", nargs="?", type=Path, default="build/topology.png", help="default: %(default)s")
    parser.add_argument("--height", type=int, default=40, help="in elements; default: %(default)s")
    options = parser.parse_args()
    # The solve takes nearly all of the time, so it does not matter that the rest is not compiled.
    warnings.filterwarnings("ignore", r".*\[general-tier\]", tg.DifferentiationWarning)

    shape = 3 * options.height, options.height
    beam, design = Beam(*shape), np.full(shape, MATERIAL)
    for step in range(STEPS + 1):
        compliance, gradient = tg.value_with_gradient(beam.compliance)(design)
        if step % 10 == 0:
            print(f"Step {step:2}: compliance {compliance:7.1f}, material {beam.density(design).mean():.3f}")
        design = improved(design, gradient)

    half, figure = beam.density(design).T, Figure(figsize=(9, 1.7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.hstack([half[:, ::-1], half]), "gray_r", origin="lower", vmin=0, vmax=1)
    axes.set_axis_off()
    options.picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.picture, dpi=150)
    print(f"Saved the picture to {options.picture}")


if __name__ == "__main__":
    main()
