"""Run a sample in CPython with the library in place of NumPy and SciPy, which tests the library without the compiler.

A topic's file is loaded again, with its calls, attributes, subscripts and products passing through the registries.
"""

import ast
import contextlib
import copy
import functools
import operator

import numpy as np

from support.samples import FOLDER
from tangential._intrinsics.registry import ELEMENTS, FUNCTIONS, MEMBERS

# The registries' keys that the sample now running has used. Nothing is replaced while a file loads.
_reached = None
# While a sample runs on NumPy itself, the calls in it that the library would take.
_recorded = None


def _use(registry, key):
    _reached.add(key)
    return registry[key]


def member_of(value, name):
    """The key under which the library implements that member, if it does."""
    classes = (np.ndarray,) if isinstance(value, np.generic) else type(value).__mro__
    return next(((cls, name) for cls in classes if (cls, name) in MEMBERS), None)


def _member_key(value, name):
    return member_of(value, name) if _reached is not None else None


def _record(function, arguments, keywords):
    """A method is recorded by its name, with its object as the first argument."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) or (function.__hash__ and function in FUNCTIONS):
        call = function, arguments, keywords
    elif member_of(owner, name):
        call = name, (owner, *arguments), keywords
    elif member_of(function, "__call__"):
        call = "__call__", (function, *arguments), keywords
    else:
        return
    _recorded.append(copied(call))


def copied(value):
    """With its own arrays and random generators. Other objects are shared."""
    if type(value) in (list, tuple):
        return type(value)(map(copied, value))
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return (
        copy.deepcopy(value) if isinstance(value, (np.ndarray, np.random.Generator, np.random.RandomState)) else value
    )


def _attribute(value, name):
    key = _member_key(value, name)
    return getattr(value, name) if key is None else _use(MEMBERS, key).__get__(value)


def _by_elements(ufunc, *operands):
    types = [type(x) if type(x) in (int, float, complex) else np.asarray(x).dtype for x in operands]
    *inputs, output = ufunc.resolve_dtypes((*types, None))
    if (ufunc, inputs[0].kind) not in ELEMENTS:
        return ufunc(*operands)
    element = _use(ELEMENTS, (ufunc, inputs[0].kind))
    arrays = np.broadcast_arrays(*[np.asarray(x, dtype) for x, dtype in zip(operands, inputs)])
    result = np.empty(arrays[0].shape, output)
    for place in np.ndindex(result.shape):
        result[place] = element(*[array[place] for array in arrays])
    return result[()]


def _call(function, /, *arguments, **keywords):
    if _reached is None:
        if _recorded is not None:
            _record(function, arguments, keywords)
        return function(*arguments, **keywords)
    if function is getattr and len(arguments) == 2:
        return _attribute(*arguments)
    if function.__hash__ and function in FUNCTIONS:
        function = _use(FUNCTIONS, function)
    elif isinstance(function, np.ufunc) and not keywords and (function.nin, function.nout) == (len(arguments), 1):
        return _by_elements(function, *arguments)
    elif _member_key(function, "__call__"):
        function = _attribute(function, "__call__")
    return function(*arguments, **keywords)


def _product(name, left, right):
    if _member_key(left, f"__{name}__"):
        return _attribute(left, f"__{name}__")(right)
    if _member_key(right, f"__r{name}__"):
        return _attribute(right, f"__r{name}__")(left)
    is_dense = name == "matmul" and isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return _call(np.matmul if is_dense else getattr(operator, name), left, right)


class _Subscripted:
    def __init__(self, value):
        self.value = value

    def _call(self, name, index, *rest):
        if isinstance(self.value, (np.ndarray, np.generic)):
            items = index if isinstance(index, tuple) else (index,)
            if not any(isinstance(item, (list, tuple, np.ndarray, bool, np.bool_)) for item in items):
                return getattr(self.value, name)(index, *rest)
            index = items
        if _recorded is not None and member_of(self.value, name):
            _recorded.append(copied((name, (self.value, index, *rest), {})))
        return _attribute(self.value, name)(index, *rest)

    __getitem__ = functools.partialmethod(_call, "__getitem__")
    __setitem__ = functools.partialmethod(_call, "__setitem__")


class _Rewriter(ast.NodeTransformer):
    def _through(self, node, helper, *arguments, keywords=()):
        return ast.copy_location(ast.Call(ast.Name(helper.__name__, ast.Load()), list(arguments), list(keywords)), node)

    def visit_Call(self, node):
        self.generic_visit(node)
        return self._through(node, _call, node.func, *node.args, keywords=node.keywords)

    def visit_Attribute(self, node):
        self.generic_visit(node)
        is_read = isinstance(node.ctx, ast.Load)
        return self._through(node, _attribute, node.value, ast.Constant(node.attr)) if is_read else node

    def visit_Subscript(self, node):
        self.generic_visit(node)
        node.value = self._through(node, _Subscripted, node.value)
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = {ast.MatMult: "matmul", ast.Mult: "mul"}.get(type(node.op))
        return self._through(node, _product, ast.Constant(name), node.left, node.right) if name else node


@functools.cache
def _rewritten_samples(topic):
    path = FOLDER / f"{topic}.py"
    tree = ast.fix_missing_locations(_Rewriter().visit(ast.parse(path.read_text("utf-8"))))
    namespace = {helper.__name__: helper for helper in (_call, _attribute, _Subscripted, _product)}
    exec(compile(tree, path, "exec"), namespace)
    return namespace["SAMPLES"]


def _using_library(function, reached):
    def run(*arguments):
        global _reached
        _reached = reached
        try:
            return function(*arguments)
        finally:
            _reached = None

    return run


def on_library(topic, place, reached):
    """The function of that sample, which adds the keys that it uses to the set `reached`."""
    return _using_library(_rewritten_samples(topic)[place].function, reached)


def call_on_library(function):
    """A function, or a method by name, as a function of the arguments and the keywords."""

    def run(arguments, keywords):
        if function in ("__getitem__", "__setitem__"):
            return _Subscripted(arguments[0])._call(function, *arguments[1:])
        if isinstance(function, str):
            return _call(_attribute(arguments[0], function), *arguments[1:], **keywords)
        return _call(function, *arguments, **keywords)

    return _using_library(run, set())


def calls_in(topic, place, arguments):
    """Each call that the sample makes and the library implements: a function or method, arguments and keywords."""
    global _recorded
    function = _rewritten_samples(topic)[place].function
    calls = _recorded = []
    try:
        with contextlib.suppress(Exception):
            function(*copied(arguments))
    finally:
        _recorded = None
    return calls
