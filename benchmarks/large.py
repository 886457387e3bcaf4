"""Large problems beside SciPy, CasADi and JAX. Name some of the parts to run only those."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

import tangential as tg
from large_programs import cartpole_collocation as cartpole
from large_programs import ensembles, topopt_simp, wave_fwi
from loads import megabytes_for
from runners import best_times


def report(label, ours, theirs, peer):
    times = best_times({"ours": ours, "theirs": theirs})
    first, second = times["ours"], times["theirs"]
    print(f"| {label} | {first * 1e3:.3g} ms | {peer}: {second * 1e3:.3g} ms | {first / second:.2f} |", flush=True)


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def topology():
    arguments, ours = topopt_simp.arguments(180, 60), tg.value_with_gradient(topopt_simp.objective)
    theirs = functools.partial(topopt_simp.objective, *arguments)
    np.testing.assert_allclose(ours(*arguments)[0], theirs(), 1e-9)
    report("`topopt_simp`, 180 by 60", lambda: ours(*arguments), theirs, "SciPy's value")


def casadi_functions(nodes, by_gcc):
    """The Jacobian of the defects and the Hessian of the Lagrangian: for its own machine, or as C with loops."""
    import casadi

    def dynamics(x, u):
        s, c, w = casadi.sin(x[1]), casadi.cos(x[1]), x[3]
        cart, pole, length, g = cartpole.CART, cartpole.POLE, cartpole.LENGTH, cartpole.G
        mass = cart + pole * s**2
        a = (length * pole * s * w**2 + u + pole * g * c * s) / mass
        return casadi.vertcat(
            x[2], w, a, -(length * pole * c * s * w**2 + u * c + (cart + pole) * g * s) / (length * mass)
        )

    left, right, h = casadi.SX.sym("left", 5), casadi.SX.sym("right", 5), cartpole.HORIZON / nodes
    first, last = (dynamics(node[:4], node[4]) for node in (left, right))
    middle = dynamics(0.5 * (left[:4] + right[:4]) + h / 8 * (first - last), 0.5 * (left[4] + right[4]))
    gap = casadi.Function("gap", [left, right], [right[:4] - left[:4] - h / 6 * (first + 4 * middle + last)])
    symbol = casadi.MX.sym if by_gcc else casadi.SX.sym
    z, multipliers = symbol("z", 5 * (nodes + 1)), symbol("multipliers", 4 * nodes + 8)
    table = z.reshape((5, nodes + 1))
    gaps = gap.map(nodes)(table[:, :-1], table[:, 1:])
    defects = casadi.vertcat(casadi.vec(gaps), table[:4, 0], table[:4, -1] - [1.0, np.pi, 0, 0])
    lagrangian = h / 2 * casadi.sum2(table[4, :-1] ** 2 + table[4, 1:] ** 2) + casadi.dot(multipliers, defects)
    options = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O2", "-march=native"]}} if by_gcc else {}
    yield casadi.Function("jacobian", [z], [casadi.jacobian(defects, z)], options)
    yield casadi.Function("hessian", [z, multipliers], [casadi.hessian(lagrangian, z)[0]], options)


def in_buffers(function, given):
    """A call that converts nothing."""
    (buffer, run), entries = function.buffer(), np.zeros(function.nnz_out(0))
    for position, array in enumerate(given):
        buffer.set_arg(position, memoryview(array))
    buffer.set_res(0, memoryview(entries))
    return lambda keep=(buffer, entries): run()


def collocation(nodes=2000):
    def arguments(count):
        z, multipliers = cartpole.arguments(count)
        return z + 0.1 * np.cos(np.arange(len(z))), multipliers

    operators = tg.jacobian(cartpole.defects, sparse=True), tg.hessian(cartpole.objective, sparse=True)
    peers = {"CasADi": casadi_functions(nodes, False), "CasADi with GCC": casadi_functions(nodes, True)}
    for count, (name, ours) in enumerate(zip(("Jacobian", "Hessian"), operators), 1):
        given, larger = arguments(nodes)[:count], arguments(10 * nodes)[:count]
        matrix, wait = timed(run := functools.partial(ours, *given))
        for peer, functions in peers.items():
            theirs, their_wait = timed(functions.__next__)
            assert abs(theirs(*given).sparse() - matrix).max() < 1e-9
            report(f"`cartpole_collocation`, {nodes:,} nodes: {name}", run, in_buffers(theirs, given), peer)
            print(f"| its set-up | {wait:.2f} s | {peer}: {their_wait:.2f} s | {wait / their_wait:.2f} |")
        small, large = (best_times({0: functools.partial(ours, *each)})[0] for each in (given, larger))
        print(f"| with {10 * nodes:,} nodes | {large * 1e3:.3g} ms | {nodes:,} nodes | {large / small:.1f} |")


def batches():
    import jax

    jax.config.update("jax_enable_x64", True)

    def orbit_loss(rates, state):
        state = jax.lax.fori_loop(0, ensembles.STEPS, lambda _, y: ensembles.step(y, rates, jax.numpy), state)
        return jax.numpy.sum((state - 1.0) ** 2)

    network_loss = functools.partial(ensembles.network_loss, xp=jax.numpy)
    for label, function, rewritten, axes, given in [
        ("512 samples of a network", ensembles.network_loss, network_loss, (None, 0, 0), ensembles.network_arguments()),
        ("1,000 orbits", ensembles.orbit_loss, orbit_loss, 0, ensembles.orbit_arguments()),
    ]:
        ours = functools.partial(tg.vmap(tg.gradient(function), axes), *given)
        theirs = functools.partial(jax.jit(jax.vmap(jax.grad(rewritten), axes)), *jax.device_put(given))
        expected = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(theirs())])
        np.testing.assert_allclose(tg.flatten(ours())[0], expected, 1e-9, 1e-12)
        report(f"`vmap(gradient(f))`, {label}", ours, lambda run=theirs: jax.block_until_ready(run()), "JAX")


def measure_wave(steps):
    """Prints the time of a call, how far it raises the peak of resident memory, and its gradient."""
    operator, arguments = tg.value_with_gradient(wave_fwi.objective), wave_fwi.arguments(100, int(steps))
    operator(arguments[0], arguments[1][:20])
    calls = []
    growth = 1e6 * megabytes_for(lambda: calls.extend(timed(lambda: operator(*arguments)) for _ in range(4)))
    print(json.dumps([min(seconds for _, seconds in calls), growth, calls[0][0][1].tolist()]))


def budget(steps=6000):
    def measure(**settings):
        command = [sys.executable, "-c", f"import large; large.measure_wave({steps})"]
        return json.loads(subprocess.check_output(command, env=os.environ | settings, cwd=os.path.dirname(__file__)))

    plain, tape, expected = measure()
    measure(TANGENTIAL_MEMORY=str(tape / 20))  # so that the compiler's own memory is not counted below
    seconds, growth, gradient = measure(TANGENTIAL_MEMORY=str(tape / 20))
    assert gradient == expected
    label = f"`wave_fwi`, {steps:,} steps, in a twentieth of its tape of {tape / 1e6:.0f} MB"
    print(f"| {label} | {seconds:.2f} s | no budget: {plain:.2f} s | {seconds / plain:.2f} |")
    print(f"| its memory | {growth / 1e6:.1f} MB | the budget: {tape / 20e6:.1f} MB | {20 * growth / tape:.2f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", tg.DifferentiationWarning)
    parts = {part.__name__: part for part in (topology, collocation, batches, budget)}
    with (
        tempfile.TemporaryDirectory() as os.environ["TANGENTIAL_CACHE_DIR"],
        contextlib.chdir(os.environ["TANGENTIAL_CACHE_DIR"]),
    ):
        tg.gradient(np.sin)(1.0)  # the support code is compiled once for each machine
        print("| Problem | Tangential | Beside | Ratio |\n|---|--:|--:|--:|")
        for name in sys.argv[1:] or parts:
            parts[name]()
