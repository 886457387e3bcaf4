"""No derivative is lost in silence: each way out for a number is followed, or else refused."""

import array
import concurrent.futures
import contextlib
import copy
import ctypes
import decimal
import fractions
import functools
import io
import json
import logging
import math
import os
import pickle
import queue
import sqlite3
import struct
import threading
import types

import numpy as np
import pytest
from scipy import ndimage, spatial

import tangential as tg
from support.system import C_LIBRARY
from support.tiers import named

SAME = eval("lambda y: y * 1.0")
LIBM = ctypes.CDLL(C_LIBRARY)
LIBM.fabs.argtypes, LIBM.fabs.restype = [ctypes.c_double], ctypes.c_double


def by_address(array, name):
    return np.array(types.SimpleNamespace(**{name: getattr(array, name)}))[0]


def through_redirected_output(x):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        print(x)
    return float(stream.getvalue())


def through_a_log(x):
    logger, stream = logging.Logger("results"), io.StringIO()
    logger.addHandler(logging.StreamHandler(stream))
    logger.error("%.17g", x)
    return float(stream.getvalue())


class Hull(spatial.ConvexHull):
    def __init__(self, points):
        super().__init__(points)


def through_a_stream(x):
    stream = io.StringIO()
    print(x, file=stream)
    return float(stream.getvalue())


def through_numpys_file(x):
    stream = io.BytesIO()
    np.save(stream, np.array([x]))
    stream.seek(0)
    return np.load(stream)[0]


def through_the_environment(x):
    os.environ["TANGENTIAL_TEST_NUMBER"] = str(x)
    return float(os.environ.pop("TANGENTIAL_TEST_NUMBER"))


def through_a_database(x):
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t(x)")
    connection.execute("insert into t values (?)", (x,))
    return connection.execute("select x from t").fetchone()[0]


def through_a_thread(x):
    box = []
    thread = threading.Thread(target=lambda: box.append(x * 1.0))
    thread.start()
    thread.join()
    return box[0]


def through_a_pool(x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 1.0).result()


def through_a_queue(x):
    items = queue.Queue()
    items.put(x)
    return items.get()


def through_a_buffer(x):
    numbers = np.zeros(1)
    memoryview(numbers)[0] = x
    return numbers[0]


def through_an_earlier_view(x):
    numbers = np.zeros(1)
    view = memoryview(numbers)
    numbers[0] = x
    return view[0]


def through_an_address(x):
    numbers = np.zeros(1)
    pointer = numbers.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    numbers[0] = x
    return pointer[0]


def through_shared_bytes(x):
    memory = bytearray(8)
    np.frombuffer(memory)[0] = x
    return struct.unpack("d", memory)[0]


def through_a_record(x):
    records = np.zeros(2, [("a", "i4"), ("b", "f8")])
    records[0] = 1, x
    return records["b"][0]


def through_a_cache(x):
    same = functools.cache(lambda y: y * 1.0)
    same(1.25)
    return same(x)


def through_a_hash(x):
    return {hash(np.float64(1.25).tobytes()): 1.25}.get(hash(np.float64(x).tobytes()), x)


def through_a_dict(x):
    return {1.25: 1.25}.get(x, x)


def through_an_iterator_of_numpy(x):
    return next(float(each) for each in np.nditer(np.array([x])))


def through_a_written_iterator(x):
    numbers = np.zeros(1)
    for each in np.nditer(numbers, op_flags=["readwrite"]):
        each[...] = x
    return numbers[0]


def through_code_with_no_source(x):
    return SAME(x)


def through_an_output(x):
    out = np.empty(3)
    ndimage.maximum_filter(np.full(3, x), 2, output=out)
    return out[1]


class Real(float):
    pass


class Shape:
    def __new__(cls, size):
        return object.__new__(Disc)

    def __init__(self, size):
        self.half = 0.0


class Disc(Shape):
    def __init__(self, size):
        self.half = size / 2


IDENTITIES = named(
    text=lambda x: float(str(x)),
    formatted=lambda x: float(f"{x:.17g}"),
    percent=lambda x: float("%r" % x),  # noqa: UP031
    joined=lambda x: float(" ".join(["", repr(x)]).strip()),
    characters=lambda x: float("".join(each for each in repr(x))),
    evaluated=lambda x: eval(f"1 * {x}"),
    array_of_text=lambda x: np.array([x]).astype(str).astype(float)[0],
    hexadecimal=lambda x: float.fromhex(x.hex()),
    json=lambda x: json.loads(json.dumps({"x": x}))["x"],
    pickled=lambda x: pickle.loads(pickle.dumps(x)),
    pickled_array=lambda x: pickle.loads(pickle.dumps(np.array([x])))[0],
    packed=lambda x: struct.unpack("d", struct.pack("d", x))[0],
    bytes=lambda x: np.frombuffer(np.array([x]).tobytes())[0],
    bits=lambda x: (np.array([x]).view(np.int64) + 0).view(float)[0],
    array=lambda x: array.array("d", [x])[0],
    memoryview=lambda x: memoryview(np.array([x]))[0],
    decimal=lambda x: float(decimal.Decimal(x) + 0),
    fraction=lambda x: float(fractions.Fraction(x)),
    ratio=lambda x: (lambda top, bottom: top / bottom)(*x.as_integer_ratio()),
    fraction_squared=lambda x: math.sqrt(fractions.Fraction(x) ** 2),
    by_a_subclass=lambda x: Shape(x).half * 2,
    finely_rounded=lambda x: round(x, 12),
    scaled_integer=lambda x: int(x * 1e12) / 1e12,
    integer_array=lambda x: np.array([x * 1e12]).astype(int)[0] / 1e12,
    fine_quotient=lambda x: x // 2**-40 * 2**-40,
    fine_remainder=lambda x: x - x % 2**-40,
    duration=lambda x: np.timedelta64(10**9, "ns") * x / np.timedelta64(1, "s"),
    mantissa=lambda x: math.ldexp(*math.frexp(x)),
    c_number=lambda x: ctypes.c_double(x).value,
    c_function=lambda x: LIBM.fabs(x),
    tree=lambda x: spatial.KDTree([[0.0], [9.0]]).query([x])[0],
    redirected_output=through_redirected_output,
    log=through_a_log,
    address=lambda x: by_address(np.array([x]), "__array_interface__"),
    address_in_c=lambda x: by_address(np.array([x]), "__array_struct__"),
    split_of_a_tree=lambda x: spatial.cKDTree([[0.0], [x], [9.0]], leafsize=2).tree.split,
    hull=lambda x: spatial.ConvexHull([[0.0, 0.0], [x, 0.0], [0.0, 2.0]]).volume,
    hull_of_a_subclass=lambda x: Hull([[0.0, 0.0], [x, 0.0], [0.0, 2.0]]).volume,
    centre_of_a_circle=lambda x: 2 * spatial.Voronoi([[0.0, 0.0], [x, 0.0], [0.0, 2.0]]).vertices[0, 0],
    tree_of_it=lambda x: spatial.KDTree([[x], [9.0]]).query([0.0])[0],
    subclass=lambda x: Real(x) * 1,
    copied=lambda x: copy.deepcopy(np.array([x]))[0],
    flat=lambda x: next(np.array([x]).flat),
    masked=lambda x: np.ma.masked_invalid([x, np.nan]).sum(),
    objects=lambda x: (np.array([x], object) * 1).astype(float)[0],
    vectorized=lambda x: np.vectorize(lambda y: y * 1.0)([x])[0],
    **{name: function for name, function in list(globals().items()) if name.startswith("through_")},
)


@pytest.mark.parametrize(**IDENTITIES)
def test_a_number_keeps_its_derivative_or_is_refused(function):
    assert function(1.25) == 1.25
    try:
        assert tg.gradient(lambda x: function(x) + x)(1.25) == pytest.approx(2.0, 1e-7)
    except tg.DifferentiationError as error:
        assert error.filename == __file__


@pytest.mark.parametrize("function", [str, pickle.dumps, LIBM.fabs, through_a_stream, through_a_database])
def test_a_loss_that_the_result_does_not_depend_on_is_no_error(function):
    assert tg.gradient(lambda x: (function(x), x * x)[1])(1.25) == 2.5


def fitted_leaf(x):
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor().fit([[0.0], [1.0]], [x, 9.0]).predict([[0.0]])[0]


def updated_box(x):
    from matplotlib.transforms import Bbox

    (box := Bbox.null()).update_from_data_xy([[0.0, 0.0], [x, 1.0]])
    return box.width


def on_triangles(x):
    from matplotlib import tri

    return float(tri.LinearTriInterpolator(tri.Triangulation([0, 1, 0], [0, 0, 1]), [x, x, x])(0.2, 0.2))


def limit_of_a_plot(x):
    from matplotlib.figure import Figure

    (figure := Figure()).add_subplot().plot([0.0, x])
    return figure.axes[0].dataLim.y1


@pytest.mark.parametrize("function", [fitted_leaf, updated_box, on_triangles, limit_of_a_plot])
def test_what_a_library_keeps_in_its_objects_is_refused(function):
    pytest.importorskip("sklearn" if function is fitted_leaf else "matplotlib")
    assert function(0.7) == pytest.approx(0.7)
    with pytest.raises(tg.DifferentiationError, match="opaque-call"):
        tg.gradient(function)(0.7)
    assert tg.gradient(lambda x: (function(x), x * x)[1])(0.7) == 1.4


def test_through_a_file(tmp_path):
    def function(x):
        (tmp_path / "x").write_text(repr(x))
        return float((tmp_path / "x").read_text()) + x

    with pytest.raises(tg.DifferentiationError):
        tg.gradient(function)(1.25)


def test_the_error_names_the_call_and_the_fix():
    with pytest.raises(tg.DifferentiationError, match=r"(?s)fabs.*LIBM.fabs\(x\).*@tg.derivative"):
        tg.gradient(lambda x: LIBM.fabs(x) + x)(1.25)


def test_forward_mode_refuses_too():
    with pytest.raises(tg.DifferentiationError, match="string"):
        tg.differential(lambda x: float(str(x)) + x)(1.25)(1.0)
