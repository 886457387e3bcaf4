"""Race the gradient of `solve_ivp` against Diffrax and CasADi's CVODES, at equal error, and measure a long solve.

Each solver runs at a ladder of tolerances, and a peer in each of its configurations. Its time is that of its fastest
run whose gradient is within the target of a reference, which central differences of SciPy's solution confirm.
"""

import argparse
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import tangential as tg
from runners import best_times, in_new_process

TARGET = 1e-6
TOLERANCES = 10.0 ** -np.arange(2, 12)
CELLS = 200


class Problem(NamedTuple):
    """`rate(library, t, y, p)` uses only `library.join` and `library.exp`, so that every solver can trace it."""

    rate: Any
    start: np.ndarray
    parameters: np.ndarray
    times: np.ndarray
    scales: np.ndarray  # of each element: the loss is the sum of squares of the scaled solution
    is_stiff: bool


def predation(library, t, y, p):
    return library.join([y[0:1] * (p[0] - p[1] * y[1]), y[1:2] * (p[3] * y[0] - p[2])])


def robertson(library, t, y, p):
    k = library.exp(p)
    slow, fast, back = k[0] * y[0:1], k[1] * y[1:2] ** 2, k[2] * y[1:2] * y[2:3]
    return library.join([back - slow, slow - fast - back, fast])


def front(library, t, y, p):
    """Fisher's equation, with a diffusivity for each face and a growth rate for each cell."""
    flux = 1e-2 * CELLS**2 * p[: CELLS - 1] * (y[1:] - y[:-1])
    return library.join([flux[:1], flux[1:] - flux[:-1], -flux[CELLS - 2 :]]) + p[CELLS - 1 :] * y * (1 - y)


PROBLEMS = {
    "predation": Problem(predation, np.ones(2), np.array([1.5, 1, 3, 1]), np.linspace(0.5, 10, 20), np.ones(2), False),
    "robertson": Problem(
        robertson, np.array([1.0, 0, 0]), np.log([0.04, 3e7, 1e4]), np.logspace(-3, 4, 22), np.array([1, 1e4, 1]), True
    ),
    "front": Problem(
        front,
        np.exp(-((10 * np.linspace(0, 1, CELLS)) ** 2)),
        1 + 0.3 * np.sin(np.arange(2 * CELLS - 1) / 20),
        np.linspace(0.5, 5, 10),
        np.ones(CELLS),
        True,
    ),
}


class Library(NamedTuple):
    join: Any
    exp: Any


def loss(p, problem, method, rtol):
    def rate(t, y):
        return problem.rate(Library(np.concatenate, np.exp), t, y, p)

    span, atol = (0, problem.times[-1]), 1e-2 * rtol / problem.scales
    solution = solve_ivp(rate, span, problem.start, method, problem.times, rtol=rtol, atol=atol)
    return np.sum((solution.y.T * problem.scales) ** 2)


def ours(problem):
    gradient = tg.value_with_gradient(loss)
    for method in ["BDF"] if problem.is_stiff else ["RK45", "DOP853"]:
        yield method, lambda rtol, method=method: lambda: gradient(problem.parameters, problem, method, rtol)[1]


def diffrax(problem):
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda t, y, p: problem.rate(Library(jnp.concatenate, jnp.exp), t, y, p))
    modes = {"reverse": (diffrax.RecursiveCheckpointAdjoint(checkpoints=4096), jax.grad)}
    modes |= {"forward": (diffrax.ForwardMode(), jax.jacfwd)} if len(problem.parameters) < 10 else {}
    # Its implicit solvers factor a dense matrix, so on a large system an explicit one may win.
    stiff = [diffrax.Kvaerno5] + [diffrax.Tsit5] * (len(problem.start) > 10)
    for solver in stiff if problem.is_stiff else [diffrax.Tsit5, diffrax.Dopri8]:
        for mode, (adjoint, operator) in modes.items():

            def total(p, rtol, solver=solver, adjoint=adjoint):
                control = diffrax.PIDController(rtol=rtol, atol=1e-2 * rtol / problem.scales)
                settings = {"saveat": diffrax.SaveAt(ts=problem.times), "stepsize_controller": control}
                settings |= {"max_steps": 2**14} if len(problem.start) > 10 else {}
                ends = 0.0, problem.times[-1]
                solution = diffrax.diffeqsolve(
                    term, solver(), *ends, None, problem.start, p, adjoint=adjoint, throw=False, **settings
                )
                return jnp.sum((solution.ys * problem.scales) ** 2)

            gradient, p = jax.jit(operator(total)), jnp.asarray(problem.parameters)
            yield f"{solver.__name__}, {mode}", lambda rtol, g=gradient, p=p: lambda: np.asarray(g(p, rtol))


def casadi(problem):
    import casadi

    y, p = casadi.SX.sym("y", len(problem.start)), casadi.SX.sym("p", len(problem.parameters))
    system = {"x": y, "p": p, "ode": problem.rate(Library(casadi.vcat, casadi.exp), 0, y, p)}
    steps = {} if problem.is_stiff else {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}
    steps |= {"linear_solver": "csparse"} if len(problem.start) > 10 else {}

    def runner(rtol, weight):
        options = {"reltol": rtol, "abstol": 1e-2 * rtol / problem.scales.max(), "max_num_steps": 10**5, **steps}
        solver = casadi.integrator("solver", "cvodes", system, 0, problem.times, options | {"ad_weight": weight})
        given = casadi.MX.sym("p", len(problem.parameters))
        total = casadi.sumsqr(casadi.diag(problem.scales) @ solver(x0=problem.start, p=given)["xf"])
        options = {"helper_options": {"ad_weight": weight}, "allow_forward": not weight, "allow_reverse": bool(weight)}
        function = casadi.Function("gradient", [given], [total, casadi.jacobian(total, given, options)])
        return lambda: function(problem.parameters)[1].full().ravel()

    yield "adjoint", lambda rtol: runner(rtol, 1.0)
    if len(problem.parameters) < 10:
        yield "forward", lambda rtol: runner(rtol, 0.0)


def reference(problem):
    """Our own gradient at the tightest tolerance, once SciPy has confirmed it along a direction."""
    gradient = list(ours(problem))[-1][1](1e-12)()
    direction, step = np.cos(np.arange(len(gradient))), 1e-3
    method = "LSODA" if problem.is_stiff else "DOP853"
    a, b, c, d = (loss(problem.parameters + k * step * direction, problem, method, 1e-12) for k in (-2, -1, 1, 2))
    slope = (a - 8 * b + 8 * c - d) / (12 * step)
    assert abs(slope - gradient @ direction) < 0.1 * TARGET * np.linalg.norm(gradient) * np.linalg.norm(direction)
    return gradient


def race(name):
    problem, runners, notes, times = PROBLEMS[name], {}, {}, {}
    expected = reference(problem)
    for solver in (ours, diffrax, casadi):
        for label, runner_at in solver(problem):
            key = solver.__name__, label
            for rtol in TOLERANCES:
                run, start = runner_at(rtol), time.perf_counter()
                try:
                    error = np.linalg.norm(run() - expected) / np.linalg.norm(expected)
                except RuntimeError:  # CVODES gives up
                    continue
                if error < TARGET:
                    notes[key], times[key] = f"{rtol:8.0e} {error:8.0e}", time.perf_counter() - start
                    # A run of seconds is timed once, unless it was the one that compiled.
                    if times[key] < 2 or rtol == TOLERANCES[0]:
                        runners[key] = run
                    break
    for key, seconds in (times | best_times(runners)).items():
        print(f"{name:10} {key[0]:8} {key[1]:18} {1e3 * seconds:10.3f} {notes[key]}", flush=True)


def chain(rates, method, steps):
    def rate(t, y):
        return rates * (np.roll(y, 1) - y) - 0.1 * y**3

    start = np.sin(np.arange(len(rates)))
    return np.sum(solve_ivp(rate, (0, 50), start, method, t_eval=[25, 50], max_step=50 / steps).y ** 2)


def long_solve(method):
    """Seconds, and the peak of the whole process in MB."""
    gradient, rates = tg.gradient(chain), np.linspace(0.5, 1.5, 2000)
    gradient(rates, method, 100)
    start = time.perf_counter()
    gradient(rates, method, 50_000)
    seconds = time.perf_counter() - start
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*PROBLEMS, "memory"], default=["memory", *PROBLEMS])
    for name in parser.parse_args().only:
        if name == "memory":
            for method in ("RK45", "BDF"):
                seconds, megabytes = in_new_process(long_solve, method)
                print(f"2,000 states and parameters, 50,000 steps of {method}: {seconds:.1f} s, {megabytes:.0f} MB")
        else:
            print(f"{'':38} {'ms':>10} {'rtol':>8} {'error':>8}")
            race(name)


if __name__ == "__main__":
    main()
