"""Whatever has state is stored or refused."""

import array
import collections
import ctypes
import datetime
import decimal
import enum
import fractions
import functools
import io
import logging
import queue
import random
import re
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import interpolate, sparse, spatial, stats
from scipy.sparse.linalg import splu

import tangential as tg
from support.stored import Level, Phase, Scale


@pytest.fixture
def back(tmp_path):
    def saved_and_loaded(value, like):
        tg.save(tmp_path / "run.safetensors", {"weight": 1.0, "part": value})
        return tg.load(tmp_path / "run.safetensors", like={"weight": 0.0, "part": like})["part"]

    return saved_and_loaded


Access = enum.Flag("Access", "READ WRITE")
Point = collections.namedtuple("Point", "x y")

PAIRS = [
    (collections.deque([5.0, (1, np.ones(2))], 4), collections.deque()),
    (collections.deque([Point(1.0, 2)]), collections.deque([Point(0.0, 0)])),
    (collections.deque(), collections.deque([len])),
    ({1, 2}, set()),
    ({Phase.COOLING}, {Phase.WARMING}),
    (frozenset({2.5}), frozenset()),
    (b"state", b""),
    (bytearray(b"\0\xff"), bytearray()),
    (2**63, 0),
    (-(10**400), 0),
    (5, 10**30),
    (np.longdouble(1) / 3, np.longdouble(0)),
    (np.array([1j / np.clongdouble(3)], np.clongdouble), np.zeros(1, np.clongdouble)),
    (np.arange(2, dtype=">f4"), np.zeros(2, ">f4")),
    (Phase.COOLING, Phase.WARMING),
    (Level.HIGH, Level.LOW),
    (Access.READ | Access.WRITE, Access.READ),
    ([fractions.Fraction(1, 3), fractions.Fraction(2)], [fractions.Fraction(0)] * 2),
    (decimal.Decimal("1.10"), decimal.Decimal(0)),
    (range(1, 9, 2), range(0)),
    (time.gmtime(1e9), time.gmtime(0)),
    (np.finfo(float), np.finfo(float)),
    (stats.linregress([0, 1, 2], [0, 1, 3]), stats.linregress([0, 1, 2], [0, 1, 2])),
    (slice(1, None), slice(0)),
    (datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC), datetime.datetime(1, 1, 1, tzinfo=datetime.UTC)),
    (datetime.timedelta(3), datetime.timedelta(0)),
    (np.timedelta64(3, "s"), np.timedelta64(0, "s")),
    (np.array(["2020-01-02"], "M8[D]"), np.zeros(1, "M8[D]")),
    (np.array([(1.5, 2)], "f8,i4"), np.zeros(1, "f8,i4")),
    (np.rec.array([(1.5, 2)], "f8,i4"), np.rec.array([(0, 0)], "f8,i4")),
    (np.array([1.5, None, 2**80], object), np.zeros(3, object)),
    (np.array([fractions.Fraction(1, 2)]), np.array([fractions.Fraction(0)])),
    (np.ma.array([1.0, 2.0], mask=[0, 1], fill_value=7), np.ma.zeros(2)),
    (np.ma.array([1, 2]), np.ma.array([0, 0], mask=True, hard_mask=True)),
    (array.array("d", [1.5, 2.5]), array.array("d")),
    (collections.UserList([1.5]), collections.UserList()),
    (collections.ChainMap({"a": 1.5}), collections.ChainMap({})),
    (types.MappingProxyType({"a": 1.5}), types.MappingProxyType({"a": 0.0})),
    (np.polynomial.Chebyshev([1.0, 2.0], [0, 3]), np.polynomial.Chebyshev([0.0])),
    (np.poly1d([1.0, 2.0]), np.poly1d([0.0])),
    (np.random.SeedSequence([1, 2**80], spawn_key=(3,), n_children_spawned=2), np.random.SeedSequence(0)),
]


@pytest.mark.parametrize(("value", "like"), PAIRS, ids=lambda x: type(x).__name__)
def test_data_comes_back(value, like, back):
    before = repr(like)
    loaded = back(value, like)
    assert type(loaded) is type(value) and repr(loaded) == repr(value)
    assert repr(like) == before


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (np.random.RandomState, lambda rng: rng.normal()),
        (lambda seed: np.random.RandomState(np.random.PCG64(seed)), lambda rng: rng.normal()),
        (random.Random, lambda rng: rng.gauss(0, 1)),
        (np.random.SFC64, lambda bits: (bits.random_raw(), bits.spawn(1)[0].random_raw())),
        (np.random.default_rng, lambda rng: (rng.random(), rng.spawn(1)[0].random())),
        (lambda seed: np.random.default_rng(seed).spawn(2)[1], lambda rng: rng.spawn(1)[0].random()),
        (lambda seed: np.random.default_rng(seed).normal, lambda draw: draw()),
        (lambda seed: functools.partial(random.Random(seed).uniform, 0, seed), lambda draw: draw()),
        (lambda seed: stats.qmc.Sobol(2, seed=seed), lambda sobol: sobol.random(1).tolist()),
        (lambda seed: iter([1.0, 2.0, seed]), next),
        (lambda seed: io.BytesIO(bytes([1, 2, seed])), lambda file: file.read(1)),
    ],
)
def test_a_stream_goes_on_where_it_was(make, draw, back):
    stream, like = make(5), make(0)
    draw(stream)
    loaded = back(stream, like)
    assert [draw(loaded), draw(loaded)] == [draw(stream), draw(stream)]
    assert draw(like) == draw(make(0))


def test_generators_share_what_they_shared(back):
    def generators(seed):
        seeds = np.random.SeedSequence(seed)
        bits = np.random.PCG64(seeds)
        return seeds, np.random.Generator(bits), np.random.Generator(bits), np.random.RandomState(bits)

    seeds, first, second, legacy = back(generators(1), generators(0))
    assert first.bit_generator is second.bit_generator and first.bit_generator.seed_seq is seeds
    assert [legacy.random(), first.random()] == np.random.default_rng(1).random(2).tolist()
    with pytest.raises(ValueError, match="is tied"):
        back([np.random.default_rng(1), np.random.default_rng(2)], [np.random.default_rng(0)] * 2)


@pytest.mark.parametrize(
    ("base", "content"),
    [
        (list, lambda x: [x]),
        (tuple, lambda x: [x]),
        (dict, lambda x: {"a": x}),
        (collections.OrderedDict, lambda x: {"a": x}),
        (collections.deque, lambda x: [x]),
        (set, lambda x: [x]),
        (float, float),
        (int, int),
        (np.float64, float),
        (decimal.Decimal, int),
    ],
)
def test_a_subclass_keeps_its_class_and_its_attributes(base, content, back):
    class Tagged(base):
        pass

    value, like = Tagged(content(2.0)), Tagged(content(0.0))
    value.tag, like.tag = 3.0, 0.0
    loaded = back(value, like)
    assert (type(loaded), loaded, loaded.tag, like.tag) == (Tagged, value, 3.0, 0.0)


def test_subclasses_of_arrays_and_generators(back):
    class Signal(np.ndarray):
        pass

    class Counting(random.Random):
        def __init__(self, seed):
            super().__init__(seed)
            self.draws = seed

    def make(x):
        signal = np.full(2, 1.0 * x).view(Signal)
        signal.rate = x
        return signal, Counting(x)

    signal, rng = back(make(3), make(0))
    assert (type(signal), signal.tolist(), signal.rate) == (Signal, [3, 3], 3)
    assert (type(rng), rng.draws, rng.random()) == (Counting, 3, random.Random(3).random())


def test_scipys_objects(back):
    def make(x):
        knots = np.arange(4.0)
        return types.SimpleNamespace(
            matrix=sparse.csr_array(np.eye(2) + x),
            spline=interpolate.CubicSpline(knots, knots * x),
            lines=interpolate.interp1d(knots, knots * x),
            prior=stats.norm(x, 2.0),
            family=stats.norm,
            turn=spatial.transform.Rotation.from_rotvec([0, 0, x]),
            tree=spatial.KDTree([[x], [5.0]]),
        )

    value = make(1.0)
    assert value.matrix.has_canonical_format  # which is remembered, on this one alone
    loaded = back(value, make(0.0))
    assert_array_equal(loaded.matrix.toarray(), np.eye(2) + 1)
    assert (loaded.spline(2.0), loaded.lines(2.0), loaded.prior.mean(), loaded.family) == (2, 2, 1, stats.norm)
    assert (loaded.turn.magnitude(), loaded.tree.query([0.0])[0]) == pytest.approx((1, 1))
    with pytest.raises(ValueError, match="csr_array in the file, but a csc_array"):
        back(value.matrix, value.matrix.tocsc())


def test_a_sparse_factorization_has_to_be_the_same(back):
    def factors(x):
        return splu(sparse.csc_array(x * np.eye(2)))

    assert back(factors(2.0).solve, factors(2.0).solve)(np.ones(2)).tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="factorization"):
        back(factors(2.0), factors(3.0))


def test_tables(back):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"x": [1.5, 2.5], "name": ["a", "b"]})
    like = pandas.DataFrame({"x": [0.0], "name": [""]})
    pandas.testing.assert_frame_equal(back(table, like), table)
    pandas.testing.assert_series_equal(back(table["x"], like["x"]), table["x"])


def test_arrays_of_other_frameworks(back):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    layer, like = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    loaded, vector = back((layer, jax.numpy.ones(2)), (like, jax.numpy.zeros(2)))
    assert isinstance(loaded.weight, torch.nn.Parameter) and loaded.weight.requires_grad
    assert loaded(torch.ones(2)).tolist() == layer(torch.ones(2)).tolist() != like(torch.ones(2)).tolist()
    assert vector.tolist() == [1, 1]


def test_a_queue(back):
    waiting = queue.Queue()
    waiting.put(1.5)
    assert back(waiting, queue.Queue()).get_nowait() == 1.5


def test_a_method_follows_its_object(back):
    def make(x):
        scale = Scale(np.array([x]))
        scale.apply, scale.add = scale.__call__, functools.partial(np.add, scale.factor)
        return scale

    loaded = back(make(2.0), make(0.0))
    loaded.factor += 1
    assert (loaded.apply(1.0), loaded.add(1.0)) == (3, 4)


def test_views_that_are_not_weights_stay_views_if_they_were(back):
    def make(start):
        counts = np.arange(4) * (1 + start)
        return counts, counts[start : start + 2]

    counts, window = back(make(0), make(0))
    assert np.shares_memory(counts, window)
    counts, window = back(make(2), make(0))
    assert (counts.tolist(), window.tolist()) == ([0, 3, 6, 9], [6, 9])


def test_a_cached_generator_is_state(back):
    class Sampler:
        @functools.cached_property
        def rng(self):
            return np.random.default_rng(0)

    value, like = Sampler(), Sampler()
    value.rng.random(), like.rng
    assert back(value, like).rng.random() == value.rng.random()


def test_what_stands_for_something_outside_comes_from_the_pattern(back, tmp_path):
    with ThreadPoolExecutor(1) as executor, open(tmp_path / "log", "w") as log:
        code = [np.sin, len, lambda: 0, np.vectorize(abs), float, np, list[int], functools.cache(abs)]
        handles = [executor, log, log.write, threading.Lock(), logging.getLogger("fit"), Path("a"), re.compile("a")]
        others = [None, ..., object(), np.dtype(float), {"a": 1}.keys(), random.SystemRandom(), ctypes.pythonapi]
        like = [*code, *handles, *others, random.random, np.random.normal]
        assert all(new is old for new, old in zip(back(like, like), like, strict=True))


@pytest.mark.parametrize("value", [(x for x in [1.0]), {"a": 1.0}.values(), memoryview(b"a"), ctypes.c_void_p(1)])
def test_what_cannot_be_stored_is_refused_by_its_path(value, back, tmp_path):
    with pytest.raises(TypeError, match=r"cannot store `\['part'\]\[0\]`"):
        back([value], [value])
    assert not list(tmp_path.iterdir())


def test_paths_that_collide_are_refused(back):
    @dataclass(frozen=True, repr=False)
    class Key:
        number: int

        def __repr__(self):
            return "key"

    with pytest.raises(ValueError, match=r"cannot save `\['part'\]\[key\]`"):
        back({Key(1): 1.0, Key(2): 2.0}, None)


@pytest.mark.parametrize(
    ("value", "like", "message"),
    [
        ({1}, collections.deque(), "set in the file, but a deque"),
        (None, np.random.RandomState(0), "missing"),
        (collections.deque([1.0]), None, "deque in the file"),
        (np.random.RandomState(0), random.Random(0), "no place"),
        (np.random.Generator(np.random.SFC64(0)), np.random.default_rng(0), "not the state of a PCG64"),
        (Phase.COOLING, enum.Enum("Other", "A").A, "COOLING"),
    ],
)
def test_a_pattern_of_another_kind_is_named(value, like, message, back):
    with pytest.raises(ValueError, match=message):
        back(value, like)
