"""A script is run twice with one cache. Its functions are new objects each time, as they are in a new process."""

import importlib
import os
import subprocess
import sys
import textwrap
import types

import pytest

import tangential as tg
from tangential._frontend.running import exchange
from tangential._runtime import compiling
from tangential._runtime.descriptions import users_rules

HEADING = "import dataclasses, enum, functools, math, typing\nimport numpy as np\nimport tangential as tg\n"

# In each, `EDIT` is 2 and then 3. `f(x)` is the function, and `given()`, if it is there, makes its argument.
EDITS = {
    "literal": "def f(x): return EDIT * x * x",
    "callee": "def g(x): return x**EDIT\ndef f(x): return g(x) * x",
    "inner function": "def f(x): return (lambda y: y**EDIT)(x)",
    "global int": "N = EDIT\ndef f(x): return x**N",
    "global float": "C = EDIT / 7\ndef f(x): return C * x",
    "global tuple": "C = (1, ('a', EDIT))\ndef f(x): return x ** C[1][1]",
    "global array": "C = np.arange(EDIT)\ndef f(x): return np.sum(x**C)",
    "global dict": "C = {'k%d' % EDIT: 4.0}\ndef f(x): return C.get('k2', 1.0) * x",
    "global text": "C = 'ab'[EDIT - 2]\ndef f(x): return x * x if C == 'a' else x",
    "shadowed builtin": "if EDIT == 3:\n    def abs(x): return x * x\ndef f(x): return abs(x)",
    "default": "N = EDIT\ndef g(x, n=N): return x**n\ndef f(x): return g(x)",
    "keyword default": "N = EDIT\ndef g(x, *, n=N): return x**n\ndef f(x): return g(x)",
    "closure": "def make(n): return lambda x: x**n\ng = make(EDIT)\ndef f(x): return g(x)",
    "choice of function": "g = [math.sin, math.cos][EDIT - 2]\ndef f(x): return g(x)",
    "choice of module": "m = [math, np][EDIT - 2]\ndef f(x): return x * x if m.__name__ == 'math' else x",
    "partial": "g = functools.partial(lambda n, x: x**n, EDIT)\ndef f(x): return g(x)",
    "decorated": "@functools.lru_cache\ndef g(n): return n * EDIT\ndef f(x): return g(2) * x",
    "function attribute": "def f(x): return x**f.n\nf.n = EDIT",
    "set of constants": "def f(x): return x * x if 2 in {EDIT, 7, 9} else x",
    "method": "class A:\n    def g(self, x): return x**EDIT\ndef f(x): return A().g(x)",
    "class constant": "class A:\n    n = EDIT\ndef f(x): return x**A.n",
    "property": "class A:\n    n = property(lambda self: EDIT)\ndef f(x): return x**A().n",
    "base class": """
        class A:
            def g(self, x): return x * x
        class B:
            def g(self, x): return x
        class C([A, B][EDIT - 2]): pass
        def f(x): return C().g(x)
    """,
    "isinstance": "class A: pass\nclass B(*[A][EDIT - 2 :]): pass\ndef f(x): return x * x if isinstance(B(), A) else x",
    "field default": "@dataclasses.dataclass\nclass A:\n    n: int = EDIT\ndef f(x): return x**A().n",
    "field factory": """
        @dataclasses.dataclass
        class A:
            n: int = dataclasses.field(default_factory=lambda: EDIT)
        def f(x): return x**A().n
    """,
    "named tuple": "class A(typing.NamedTuple):\n    n: int = EDIT\ndef f(x): return x**A().n",
    "enum": "class E(enum.Enum):\n    N = EDIT\ndef f(x): return x**E.N.value",
    "instance": "class A: pass\na = A()\na.n = EDIT\ndef f(x): return x**a.n",
    "tangent's method": """
        @dataclasses.dataclass
        class P:
            x: float
        tg.tangent_type(P).size = lambda self: self.x * EDIT
        def f(x): return tg.zero_tangent_vector(P(x)).size() + (tg.tangent_type(P)(x=x)).size()
    """,
    "enum's property": """
        N = EDIT
        class E(enum.Enum):
            A = 1
            n = enum.property(lambda _: N)
        def f(x): return x**E.A.n
    """,
    "virtual subclass": """
        import abc
        class A(abc.ABC): pass
        class B: pass
        if EDIT == 3: A.register(B)
        def f(x): return x * x if isinstance(B(), A | int) else x
    """,
    "type of a key": "C = {[1, 1.0][EDIT - 2]: 0}\ndef f(x): return x * x if isinstance(next(iter(C)), int) else x",
    "item of a deque": "import collections\nC = collections.deque([[2, 2.5][EDIT - 2]])\ndef f(x): return x * C[0]",
    "new column": """
        import pandas
        table = pandas.DataFrame(dict.fromkeys('ab'[: EDIT - 1], [4.0]))
        def f(x): return x * table['b'].sum() if hasattr(table, 'b') else x
    """,
    "rank of a spline": """
        from scipy.interpolate import make_lsq_spline
        spline = make_lsq_spline(np.arange(4.0), np.ones((4, 2)[: EDIT - 1]), [0, 0, 3, 3], 1)
        def f(x): return x * np.sum(spline.antiderivative().c)
    """,
    "argument's class": """
        @dataclasses.dataclass
        class P:
            x: float
            def g(self): return self.x**EDIT
        def f(p): return p.g()
        def given(): return P(1.5)
    """,
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a script, and gives its module with the result of its gradient and whether that was traced."""
    monkeypatch.setenv("TANGENTIAL_CACHE_DIR", str(tmp_path / "cache"))
    traced, original, stamps = [], compiling.make_version, iter(range(1, 100))
    monkeypatch.setattr(compiling, "make_version", lambda *given: traced.append(True) or original(*given))

    def run(text, edit=2):
        path, module = tmp_path / "script.py", types.ModuleType("script")
        path.write_text(HEADING + textwrap.dedent(text).replace("EDIT", str(edit)) + "\n")
        os.utime(path, (next(stamps),) * 2)
        monkeypatch.setitem(sys.modules, "script", module)
        exec(compile(path.read_text(), str(path), "exec"), vars(module))
        module.given = getattr(module, "given", lambda: 1.5)
        traced.clear()
        return module, tg.value_with_gradient(module.f)(module.given()), bool(traced)

    # A version depends on which rules exist, so those of earlier tests must not be collected between two starts.
    run.rules = users_rules()
    return run


@pytest.mark.parametrize("name", EDITS)
def test_a_second_start_does_not_trace_and_an_edit_is_seen(name, start):
    _, first, was_traced = start(EDITS[name])
    assert was_traced
    _, again, was_traced = start(EDITS[name])
    assert not was_traced and again[0] == first[0] and tg.flatten(again[1])[0] == tg.flatten(first[1])[0]
    module, (value, _), _ = start(EDITS[name], edit=3)
    assert value == pytest.approx(module.f(module.given())) and value != first[0]
    tg.check_gradient(module.f, module.given())


def test_an_annotation_decides_what_has_a_tangent(start):
    text = """
        @dataclasses.dataclass
        class P:
            x: float
            y: [float, tg.NoDerivative[float]][EDIT - 2]
        def f(p): return p.x * p.y
        def given(): return P(1.5, 4.0)
    """
    assert vars(start(text)[1][1]) == {"x": 4.0, "y": 1.5}
    assert vars(start(text, edit=3)[1][1]) == {"x": 4.0}


def test_a_rule_that_is_added_or_edited_is_used(start):
    text = """
        def g(x): return x * x
        if EDIT:
            @tg.derivative(of=g)
            def rule(x): return tg.ValueWithDifferential(g(x), lambda dx: EDIT * dx)
        def f(x): return g(x)
    """
    assert [start(text, edit)[1][1] for edit in (0, 7, 8, 0)] == [3.0, 7.0, 8.0, 3.0]


@pytest.mark.parametrize("fetch", ["return x * float(np.loadtxt('late.py'))", "import late; return x * 7"])
def test_a_file_that_was_missing_is_found(fetch, start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text = f"def f(x):\n    try: {fetch}\n    except (OSError, ImportError): return x"
    assert start(text)[1] == (1.5, 1.0)
    (tmp_path / "late.py").write_text("7")
    importlib.invalidate_caches()
    assert start(text)[1] == (10.5, 7.0)
    sys.modules.pop("late", None)


def test_new_data_give_a_foreign_result_another_type(start):
    text = """
        import pandas as pd
        visits, doses = pd.DataFrame({"id": [1, EDIT]}), pd.DataFrame({"id": [1, 2], "dose": [10, 20]})
        def f(x): return np.nansum(visits.merge(doses, how="left")["dose"].to_numpy() * x)
    """
    assert [start(text, edit)[1][1] for edit in (2, 3, 2, 3)] == [30.0, 10.0, 30.0, 10.0]


def test_a_callback_leaves_nothing_behind(start):
    for _ in range(2):
        _, _, was_traced = start("def f(x): return print(f'{x}') or x")
    assert not was_traced and exchange.RUNNING == {}


def test_the_users_properties_and_lookups_are_not_run(start):
    text = """
        class Grid(typing.NamedTuple):
            count: int
            step = property(lambda self: 1 / self.count)
        class Model:
            def __getattr__(self, name): raise AttributeError(name) if name[2:6] in 'func code wrap' else KeyError
            def __call__(self, x, grid=Grid(0)): return x * (grid.count + 2)
        def f(x): return model(x)
        model = Model()
    """
    assert start(text)[1] == start(text)[1] == (3.0, 2.0)


def test_a_patch_is_seen(start, monkeypatch):
    text = "def f(x): return math.cbrt(x)"
    start(text)
    monkeypatch.setattr("math.cbrt", lambda x: 5 * x)
    assert start(text)[1] == (7.5, 5.0)


def test_an_error_has_the_line_that_the_file_has_now(start):
    text = "def f(x): return g(x)\nBLANK\ndef g(x): return math.log(x - 1)"
    start(text.replace("BLANK", ""))
    module, _, _ = start(text.replace("BLANK", "\n\n"))
    with pytest.raises(ValueError) as raised:
        tg.value_with_gradient(module.f)(0.5)
    assert raised.traceback[-1].lineno + 1 == module.g.__code__.co_firstlineno


def test_effects_reach_the_new_objects(start, capsys):
    text = """
        log, calls = [], 0
        def f(x):
            global calls
            calls += 1
            log.append(7)
            print("hi")
            return x
    """
    earlier, _, _ = start(text)
    module, _, was_traced = start(text)
    assert not was_traced and capsys.readouterr().out == "hi\nhi\n"
    assert (module.log, module.calls) == (earlier.log, earlier.calls) == ([7], 1)


def test_a_warning_is_given_by_every_start(start):
    for _ in range(2):
        with pytest.warns(tg.DifferentiationWarning, match="constant-result"):
            start("def f(x): return 1.0")


def test_a_new_process_imports_no_compiler_and_has_the_same_bits(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        HEADING
        + textwrap.dedent("""
            import sys
            def f(x): return np.sum(np.exp(np.cumsum(x)) * [len(word) for word in frozenset({'a', 'bb', 'ccc'})][0])
            x = np.linspace(0, 0.1, 99)
            value, slope = tg.value_with_gradient(f)(x)
            assert math.isclose(value, f(x))
            print(value.hex(), slope.tobytes().hex(), 'tangential._optimize' in sys.modules)
        """)
    )

    def run(seed):
        environment = os.environ | {"TANGENTIAL_CACHE_DIR": str(tmp_path / "cache"), "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    cold, warm = run("1"), run("1")
    assert cold[:2] == warm[:2] and (cold[2], warm[2]) == ("True", "False")
    assert len({run(seed)[0] for seed in "234"} | {cold[0]}) > 1  # the set has another order
