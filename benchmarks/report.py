"""Compares the figures with our targets, and writes the speeds and their chart into the manual."""

import re
from pathlib import Path
from statistics import geometric_mean as mean

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- benchmarks/gradients.py --publish writes from here -->", "<!-- to here -->"

# What is measured, its table and column, how the programs are summed up, and the target.
TARGETS = (
    ("Times faster than JAX, geometric mean", "speed", "JAX/ours", mean, "≥", 3),
    ("Times faster than JAX, worst program", "speed", "JAX/ours", min, "≥", 0.9),
    ("Time against hand-written adjoints, geometric mean", "speed", "ours/hand", mean, "≤", 1.5),
    ("Gradient against our own value, geometric mean", "speed", "ours/value", mean, "≤", 4),
    ("Hessian-vector product in gradients, worst of three", "second order", "Hessian/gradient", max, "≤", 4),
    ("`building` at 20 steps, times faster than JAX", "small call", "JAX/ours", min, "≥", 8),
    ("First call with an empty cache against JAX's, geometric mean", "first call", "cold/JAX", mean, "≤", 2),
    ("First call with a warm cache against a cold one, geometric mean", "first call", "warm/cold", mean, "≤", 0.2),
    ("Ten times the work: compile time, geometric mean", "first call", "setup x10/setup", mean, "≤", 1.2),
    ("Ten times the work: time, worst program", "tenfold", "ms x10/ms", max, "≤", 15),
    ("Ten times the work: memory, worst program", "tenfold", "MB x10/MB", max, "≤", 11),
    ("Ten times the work: recompilations", "tenfold", "compiled", sum, "≤", 0),
    ("`mixture` at ten times its size, two threads against one", "threads", "one/two", min, "≥", 1.5),
    ("Vector lanes in `heat`, `mixture` and `perceptron`, fewest", "vectors", "lanes", min, "≥", 2),
    ("`checkpointed`, 20,000 steps on 10,000 elements: MB", "checkpointed", "MB", max, "≤", 100),
    ("`checkpointed`: time against the plain loop", "checkpointed", "seconds/plain", max, "≤", 2),
)
PEERS = {"JAX": "#0072b2", "hand": "#009e73", "PyTorch": "#d55e00"}
NAMES = {"ours": "Tangential", "hand": "By hand"}


def figure(number):
    return "" if number is None else f"{number:.3g}" if number < 1000 else f"{number:,.0f}"


def markdown(headings, rows):
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def targets(tables):
    rows = []
    for label, table, column, summary, relation, target in TARGETS:
        if figures := [row[column] for row in tables[table].values() if column in row]:
            found = summary(figures)
            met = found >= target if relation == "≥" else found <= target
            rows.append([label, figure(found), f"{relation} {target}", "yes" if met else "**no**"])
    return markdown(["Measure", "Found", "Target", "Met"], rows)


def by_program(table, headings):
    rows = [[f"`{name}`", *(figure(row.get(column)) for column in headings)] for name, row in table.items()]
    return markdown(["Program", *headings.values()], rows)


def draw(speed, path):
    import matplotlib
    from matplotlib.figure import Figure

    names = sorted(speed, key=lambda name: speed[name]["JAX/ours"])
    chart = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = chart.subplots()
    for (peer, colour), marker in zip(PEERS.items(), "osD"):
        ratios = {row: speed[name][peer] / speed[name]["ours"] for row, name in enumerate(names) if peer in speed[name]}
        axes.plot(list(ratios.values()), list(ratios), marker, color=colour, label=NAMES.get(peer, peer))
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="Time for value and gradient, as a multiple of Tangential's (left of 1: we lose)")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(names)), names)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})


def publish(machine, tables):
    draw(tables["speed"], DOCS / "performance.svg")
    times = {column: NAMES.get(column, column) for column in ("ours", *PEERS)} | {"value": "Our value alone"}
    speeds = tables["speed"].values()
    gain, cost = (mean(row[ratio] for row in speeds if ratio in row) for ratio in ("JAX/ours", "ours/hand"))
    parts = [
        START,
        f"Measured on: {machine}.",
        "![Each peer's time as a multiple of ours](performance.svg)",
        "Value and gradient together, in milliseconds:",
        by_program(tables["speed"], times),
        f"In geometric mean that is {gain:.1f} times faster than JAX, and {cost:.2f} times the hand adjoints' time.",
        END,
    ]
    page = DOCS / "performance.md"
    marked = re.compile(f"{re.escape(START)}.*{re.escape(END)}", re.DOTALL)
    page.write_text(marked.sub(lambda _: "\n\n".join(parts), page.read_text("utf-8")), "utf-8")
