"""Arrays of every layout, and arguments that share memory."""

import types
from types import SimpleNamespace

import numpy as np
import pytest

import tangential as tg

BASE = np.linspace(0.5, 2.0, 240).reshape(12, 20)


def unaligned(array):
    result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def read_only(array):
    array.flags.writeable = False
    return array


WRITABLE = {
    "dense": lambda: BASE.copy(),
    "strided": lambda: BASE.copy()[:, ::2],
    "reversed": lambda: BASE.copy()[::-1, ::-1],
    "fortran": lambda: np.asfortranarray(BASE),
    "unaligned": lambda: unaligned(BASE),
    "byte-swapped": lambda: BASE.astype(BASE.dtype.newbyteorder()),
    "empty": lambda: np.zeros((12, 0)),
}
LAYOUTS = WRITABLE | {
    "broadcast": lambda: np.broadcast_to(BASE[0], (12, 20)),
    "read-only": lambda: read_only(BASE.copy()),
}


def cubes(x):
    return np.sum(x**3)


def scale_in_place(x, factor):
    x *= factor
    return np.sum(x * x)


@pytest.mark.filterwarnings("ignore:.*constant-result")  # of the empty array
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(layout):
    x = LAYOUTS[layout]()
    np.testing.assert_allclose(tg.gradient(cubes)(x), 3 * x**2)


@pytest.mark.filterwarnings("ignore:.*constant-result")
@pytest.mark.parametrize("layout", WRITABLE)
def test_any_writable_layout_is_written(layout):
    x = LAYOUTS[layout]()
    before = x.copy()
    np.testing.assert_allclose(tg.gradient(scale_in_place)(x, 3.0), 18 * before)
    np.testing.assert_allclose(x, 3 * before)


@pytest.mark.parametrize("layout", ["broadcast", "read-only"])
def test_a_read_only_argument_is_not_written(layout):
    tg.gradient(scale_in_place)(BASE.copy(), 3.0)
    with pytest.raises(ValueError, match="read-only"):
        tg.gradient(scale_in_place)(LAYOUTS[layout](), 3.0)


def test_narrow_integers_are_written_back():
    def count(x, counts):
        counts[x > 1] += 1
        return x.sum()

    counts = np.zeros(BASE.shape, np.int16)
    tg.gradient(count)(BASE, counts)
    np.testing.assert_array_equal(counts, BASE > 1)


def test_each_path_to_an_array_has_its_own_derivative():
    x = BASE[0]
    first, second = tg.gradient(lambda a, b: np.sum(a * b**2), wrt=(0, 1))(x, x)
    np.testing.assert_allclose([first, second], [x**2, 2 * x**2])


def shift(x, target, source):
    for k in range(len(target)):
        target[k] = source[k] + 1
    return x * target[-1]


def test_overlapping_constants_behave_as_in_python():
    tg.gradient(shift)(1.0, np.zeros(10), np.zeros(10))
    for split in (lambda a: (a[1:], a[:-1]), lambda a: (a, a), lambda a: (a[::-1], a)):
        ours, theirs = np.arange(11.0), np.arange(11.0)
        assert tg.gradient(shift)(1.0, *split(ours)) == shift(1.0, *split(theirs))
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("split", [lambda a: (a, a), lambda a: (a[1:], a[:-1])])
@pytest.mark.parametrize("wrt", ["target", "source"])
def test_a_shared_active_array_that_is_written_is_refused_on_entry(split, wrt):
    data = np.arange(11.0)
    with pytest.raises(tg.DifferentiationError) as caught:
        tg.gradient(shift, wrt=wrt)(1.0, *split(data))
    assert caught.value.code == "aliased-write"
    np.testing.assert_array_equal(data, np.arange(11.0))


def test_columns_of_one_array_do_not_overlap():
    data = BASE.copy()
    slope = tg.gradient(shift, wrt="source")(2.0, data[:, 0], data[:, 1])
    np.testing.assert_array_equal(slope, 2 * np.eye(12)[-1])
    np.testing.assert_array_equal(data[:, 0], BASE[:, 1] + 1)


def test_results_keep_their_identity_and_their_views():
    def function(x):
        made = x * 2
        return x, made, made, made[::2], x[1:]

    x = BASE[0].copy()
    same, made, again, view, tail = tg.compiled(function)(x)
    assert same is x and made is again and np.shares_memory(made, view) and np.shares_memory(x, tail)
    assert not np.shares_memory(made, tg.compiled(function)(x)[1])
    assert np.shares_memory(BASE, tg.compiled(function)(BASE[:, 0])[4])


def test_an_array_keeps_what_was_written_before_an_error():
    def function(x):
        x[0] = 5.0
        return x[len(x)]

    x = np.zeros(20)
    with pytest.raises(IndexError):
        tg.gradient(function)(x)
    assert x[0] == 5.0


def test_a_log_may_hold_the_argument_itself():
    def function(x, log):
        log.append(x)
        return x @ x

    x, log = np.ones(20), []
    for _ in range(6):
        np.testing.assert_array_equal(tg.gradient(function)(x, log), 2 * x)
    assert len(log) == 6 and all(item is x for item in log)


def test_an_array_passed_twice_may_start_a_loop_that_writes_to_new_arrays():
    def function(u, source, steps):
        for _ in range(steps):
            u = u + source
            u[0] = 0.0
        return u.sum()

    x = np.ones(100)
    assert tg.gradient(function)(x, x, 20).sum() == 99


def test_the_objects_in_a_long_list_stay_themselves():
    def function(cells):
        for cell in cells:
            cell.level += cell.settings.rate + cell.mask[0]
        cells.reverse()

    settings, mask = SimpleNamespace(rate=2.0), np.ones(30, np.int32)
    cells = [SimpleNamespace(level=float(k), settings=settings, mask=mask) for k in range(20)]
    first = cells[0]
    tg.compiled(function)(cells)
    assert cells[-1] is first and first.level == 3.0 and first.settings is settings and first.mask is mask


@pytest.mark.parametrize("count", [3, 40])
def test_an_object_that_the_data_choose_comes_back_as_itself(count):
    def choose(x, candidates, holder):
        holder.best = min(candidates, key=lambda each: abs(each.size - x))
        return x * holder.best.size, holder.best if x > 0.0 else types.SimpleNamespace(size=0.0)

    candidates, holder = [types.SimpleNamespace(size=1.0 * n) for n in range(count)], types.SimpleNamespace(best=None)
    (_, chosen), _ = tg.value_with_gradient(choose, has_aux=True)(2.2, candidates, holder)
    assert chosen is holder.best is candidates[2]
    assert tg.compiled(choose)(-1.0, candidates, holder)[1] is not holder.best is candidates[0]
