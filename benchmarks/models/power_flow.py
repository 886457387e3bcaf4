"""Power systems: losses and voltage limits of a feeder by its generators' set points, from a Newton power flow."""

import numpy as np
import numpy.linalg as npl


def admittance_matrix(lines, buses):
    Y = np.zeros((buses, buses), dtype="complex128")
    for line in lines:
        i, j, y = line["from"], line["to"], 1 / complex(line["r"], line["x"])
        Y[[i, j], [i, j]] += y + 0.5j * line.get("charging", 0)
        Y[[i, j], [j, i]] -= y
    return Y


def solve(Y, injections, tolerance=1e-12):
    n = len(Y)
    magnitude, angle, free = np.ones(n), np.zeros(n), slice(1, None)
    converged, iterations = False, 0
    while not converged:
        V = magnitude * np.exp(1j * angle)
        current = Y @ V
        mismatch = (V * np.conj(current) - injections)[free]
        by_angle = 1j * np.diag(V) @ np.conj(np.diag(current) - Y @ np.diag(V))
        by_size = np.diag(V) @ np.conj(Y * (V / abs(V))) + np.diag(np.conj(current) * V / abs(V))
        blocks = [by_angle[free, free], by_size[free, free]]
        step = npl.solve(
            np.block([[b.real for b in blocks], [b.imag for b in blocks]]), np.hstack((mismatch.real, mismatch.imag))
        )
        angle[free] -= step[: n - 1]
        magnitude[free] -= step[n - 1 :]
        iterations += 1
        converged = abs(step).max() < tolerance
        assert iterations < 30, f"no convergence: the largest step is {abs(step).max():.2e}"
    return magnitude * np.exp(1j * angle)


def objective(set_points, lines, loads, generators):
    Y = admittance_matrix(lines, loads.size)
    injections = -loads.astype(complex)
    np.add.at(injections, generators, set_points[:, 0] + 1j * set_points[:, 1])
    V = solve(Y, injections)
    losses = (V @ (Y @ V).conj()).real
    return 100 * losses + 1e3 * np.square(np.clip(np.abs(np.abs(V) - 1) - 0.02, 0, None)).sum()


def arguments(buses=14):
    rng = np.random.default_rng(14)
    lines = [{"from": int(rng.integers(max(k - 3, 0), k)), "to": k, "r": 0.01, "x": 0.03} for k in range(1, buses)]
    lines += [{"from": 2, "to": buses - 1, "r": 0.02, "x": 0.05, "charging": 0.01}]
    loads = rng.uniform(0.05, 0.15, buses) + 0.03j
    return np.array([[0.2, 0.05], [0.1, 0.0], [0.15, 0.02]]), lines, loads, [5, 9, 9]
