"""Random programs with loops that converge, guards and searches, which can be made to start just where those bite.

`keep(slot, value)` marks a number that a test may record in `MEMORY`, in a plain run. In later runs a loop then starts
from its solution, and a guard is met.
"""

from support.random_programs import Generator

PRELUDE = """\
MEMORY = np.zeros(64)


def keep(slot, value):
    return value
"""

# In a template, `$` is a suffix for its own names, `#` its slot, and `result$` what it gives.
# Each of these has `p$`, a parameter of less than 1 in size.
LOOPS = [
    """z$ = MEMORY[#]
while abs(z$ + 0.5 * math.sin(z$) - p$) > {tolerance}:
    z$ -= (z$ + 0.5 * math.sin(z$) - p$) / 1.9
result$ = keep(#, z$)""",
    """z$ = MEMORY[#]
for turn$ in range(100):
    error$ = z$ ** 3 + z$ - p$
    if abs(error$) < {tolerance}:
        break
    z$ -= error$ / (3 * z$ * z$ + 1)
else:
    raise RuntimeError("no root")
result$ = keep(#, z$)""",
    """z$ = MEMORY[#]
while True:
    z$, last$ = 0.6 * math.cos(z$) + p$, z$
    if math.isclose(z$, last$, rel_tol={tolerance}, abs_tol={tolerance}):
        break
result$ = keep(#, z$)""",
    """v$, change$ = np.full(SIZE, MEMORY[#]), 1.0
while change$ > {tolerance}:
    next$ = 0.4 * np.tanh(v$[::-1] + np.roll(v$, 1)) + p$
    change$ = np.max(np.abs(next$ - v$))
    v$[:] = next$
result$ = keep(#, v$[1]) + 0.1 * (v$ @ WEIGHTS)""",
    """v$ = np.full(3, MEMORY[#])
while not np.allclose(v$, next$ := 0.5 * np.sin(v$[::-1]) + p$, rtol=0, atol={tolerance}):
    v$ = next$
result$ = keep(#, v$[0])""",
]
BISECTION = """low$, high$ = -2.0, 2.0 + {c} * p$
for turn$ in range(55):
    middle$ = (low$ + high$) / 2
    if middle$ ** 3 + middle$ < p$:
        low$ = middle$
    else:
        high$ = middle$
"""
SEARCHES = [
    BISECTION + "result$ = low$",
    BISECTION + "result$ = low$ - (low$ ** 3 + low$ - p$) / (3 * low$ * low$ + 1)",
]
# Each of these has `u$`, which is zero.
GUARDS = [
    "result$ = 1.0 if u$ == 0 else math.expm1(u$) / u$",
    "result$ = math.log1p(0.5 * u$) / u$ if abs(u$) > {threshold} else 0.5",
    "result$ = 0.0 if abs(u$) < {threshold} else 2 * math.sin(u$ / 2) ** 2 / u$",
    "result$ = {float}\nif u$:\n    result$ += u$ * {float}",
    "result$ = np.sign(u$) * math.tanh(abs(u$))",
    "result$ = (1 + abs(u$)) * math.exp(-abs(u$))",
    "result$ = np.linalg.norm(u$ * WEIGHTS) ** 2 + u$",
    """w$ = u$ * np.array([1.0, {c}, -{c}])
angle$ = np.linalg.norm(w$)
result$ = 0.0 if angle$ < {threshold} else math.sin(angle$) * w$[1] / angle$""",
    """w$ = u$ * WEIGHTS
result$ = np.mean(np.where(np.abs(w$) < {threshold}, 1.0, np.expm1(w$) / (w$ + (w$ == 0))) * WEIGHTS)""",
    """w$ = u$ * np.array([[1.0, 0.3, 0.0], [0.3, -1.0, 0.2], [0.0, 0.2, 0.4]])
values$, vectors$ = np.linalg.eigh({c} * np.eye(3) + w$)
result$ = ((vectors$ * np.sin(values$)) @ vectors$.T)[0, 1]""",
]


class AwkwardGenerator(Generator):
    def __init__(self, seed):
        super().__init__(seed)
        self.length, self.slots = self.random.choice([1, 2, 3]), 0

    def hole(self, hole, scope, budget):
        choices = {"tolerance": ["1e-11", "1e-12", "1e-14"], "threshold": ["1e-8", "1e-10", "1e-14"]}
        return self.random.choice(choices[hole]) if hole in choices else super().hole(hole, scope, budget)

    def statement(self, scope):
        return self.awkward(scope) if self.random.random() < 0.2 and self.slots < 3 else super().statement(scope)

    def awkward(self, scope):
        templates = self.random.choice([LOOPS] * 4 + [GUARDS] * 5 + [SEARCHES])
        start = "u$ = math.tanh(keep(#, {float}) - MEMORY[#])" if templates is GUARDS else "p$ = math.sin({float})"
        text = self.fill([f"{start}\n{self.random.choice(templates)}".replace("#", str(self.slots))], scope, 1)
        self.slots += 1
        text += f"\n{self.target('float', scope)} = result$ + {self.constant()} * {start[:2]}"
        return text.replace("$", self.fresh("")).splitlines()

    def block(self, scope, length):
        """The entry has at least one."""
        return (self.awkward(scope) if scope.depth == 0 else []) + super().block(scope, length)


def generate(seed):
    return AwkwardGenerator(seed).module() + "\n\n" + PRELUDE
