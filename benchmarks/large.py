"""Large problems beside SciPy, CasADi and JAX. Name some of the parts to run only those."""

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


def casadi_functions(nodes):
    """The Jacobian of the defects and the Hessian of the Lagrangian, as CasADi's own examples write them."""
    import casadi

    def dynamics(x, u):
        s, c, w = casadi.sin(x[1]), casadi.cos(x[1]), x[3]
        cart, pole, length, g = cartpole.CART, cartpole.POLE, cartpole.LENGTH, cartpole.G
        mass = cart + pole * s**2
        a = (length * pole * s * w**2 + u + pole * g * c * s) / mass
        return casadi.vertcat(
            x[2], w, a, -(length * pole * c * s * w**2 + u * c + (cart + pole) * g * s) / (length * mass)
        )

    one, z, h = casadi.SX.sym("node", 5), casadi.SX.sym("z", 5, nodes + 1), cartpole.HORIZON / nodes
    slope = casadi.Function("slope", [one], [dynamics(one[:4], one[4])])
    x, u, f = z[:4, :], z[4, :], slope.map(nodes + 1)(z)
    halfway = 0.5 * (x[:, :-1] + x[:, 1:]) + h / 8 * (f[:, :-1] - f[:, 1:]), 0.5 * (u[:-1] + u[1:])
    gaps = x[:, 1:] - x[:, :-1] - h / 6 * (f[:, :-1] + 4 * slope.map(nodes)(casadi.vertcat(*halfway)) + f[:, 1:])
    defects = casadi.vertcat(casadi.vec(gaps), x[:, 0], x[:, -1] - [1.0, np.pi, 0, 0])
    multipliers, z = casadi.SX.sym("multipliers", defects.numel()), casadi.vec(z)
    lagrangian = h / 2 * casadi.sum2(u[:-1] ** 2 + u[1:] ** 2) + casadi.dot(multipliers, defects)
    yield casadi.Function("jacobian", [z], [casadi.jacobian(defects, z)])
    yield casadi.Function("hessian", [z, multipliers], [casadi.hessian(lagrangian, z)[0]])


def collocation(nodes=2000):
    def arguments(count):
        z, multipliers = cartpole.arguments(count)
        return z + 0.1 * np.cos(np.arange(len(z))), multipliers

    operators = tg.jacobian(cartpole.defects, sparse=True), tg.hessian(cartpole.objective, sparse=True)
    functions = casadi_functions(nodes)
    for count, (name, ours) in enumerate(zip(("Jacobian", "Hessian"), operators), 1):
        given, larger = arguments(nodes)[:count], arguments(10 * nodes)[:count]
        (matrix, ours_first), (theirs, theirs_first) = timed(functools.partial(ours, *given)), timed(functions.__next__)
        assert abs(theirs(*given).sparse() - matrix).max() < 1e-9
        # Its buffers save it every conversion.
        (buffer, run), entries = theirs.buffer(), np.zeros(theirs.nnz_out(0))
        for position, array in enumerate(given):
            buffer.set_arg(position, memoryview(array))
        buffer.set_res(0, memoryview(entries))
        report(f"`cartpole_collocation`, {nodes:,} nodes: {name}", functools.partial(ours, *given), run, "CasADi")
        print(f"| its set-up | {ours_first:.2f} s | CasADi: {theirs_first:.2f} s | {ours_first / theirs_first:.2f} |")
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
    with tempfile.TemporaryDirectory() as os.environ["TANGENTIAL_CACHE_DIR"]:
        tg.gradient(np.sin)(1.0)  # the support code is compiled once for each machine
        print("| Problem | Tangential | Beside | Ratio |\n|---|--:|--:|--:|")
        for name in sys.argv[1:] or parts:
            parts[name]()
