"""The library beside NumPy and SciPy on awkward arguments, which are made from the table of samples.

Each call that a sample makes is tried alone, with each argument mutated in turn and then all together. The library
runs as plain Python, which is quick; where that differs, the compiled call has the last word. Each sample is also
compiled whole, and run on every mutation that keeps its types.
"""

import functools
import inspect
import types
import zlib
from typing import NamedTuple

import numpy as np

import tangential as tg
from support.awkward import MUTATIONS, OF_CLASS, OF_TYPE, OF_VALUE, mutated
from support.library_checks import quietly
from support.outcomes import Endless, Outcome, difference, leaves
from support.plain_library import call_on_library, calls_in, member_of, on_library
from support.samples import arguments_of, excuses, samples_of, variants_of
from tangential import _library
from tangential._intrinsics.registry import FUNCTIONS, MEMBERS

_library.load(everything=True)

# The values to try for a parameter that the library accepts, and that the sample leaves at its default.
SETTINGS = {"axis": (0, -1, None), "dtype": (np.float32, np.int64), "order": ("F",), "ddof": (1, 9), "n": (0, 3)}
SETTINGS |= {
    "initial": (0.5, np.nan),
    "norm": ("ortho", "forward"),
    "k": (1, -2),
    "offset": (1, -2),
    "ord": (1, -np.inf),
}


class Difference(NamedTuple):
    subject: str
    mutation: str
    description: str
    inputs: tuple

    def __str__(self):
        return f"{self.subject} [{self.mutation}]: {self.description}"


def _calling(function):
    if function == "__call__":
        return lambda arguments, keywords: arguments[0](*arguments[1:], **keywords)
    if function == "__getitem__":
        return lambda arguments, keywords: arguments[0][arguments[1]]
    if function == "__setitem__":

        def write(arguments, keywords):
            arguments[0][arguments[1]] = arguments[2]

        return write
    if isinstance(function, str):
        return lambda arguments, keywords: getattr(arguments[0], function)(*arguments[1:], **keywords)
    return lambda arguments, keywords: function(*arguments, **keywords)


def _compiled_apart(function):
    """With no versions from earlier calls. A call that runs in Python has the result type of its first trial."""
    return tg.compiled(types.FunctionType(function.__code__.replace(), globals(), None, None, function.__closure__))


def _target_of(function, arguments):
    return member_of(arguments[0], function) if isinstance(function, str) else function


def _summary(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if type(value) in (list, tuple):
        return f"({', '.join(map(_summary, value))})"
    if isinstance(value, float | complex | np.generic):
        return type(value).__name__
    return (
        repr(value) if isinstance(value, int | str | slice | None) else getattr(value, "__name__", type(value).__name__)
    )


def _applies(excuse, arguments, keywords):
    """Arguments that are too malformed for an excuse's test are not excused."""
    try:
        return excuse.applies(*arguments, **keywords)
    except (TypeError, ValueError, IndexError):
        return False


class Subject:
    """A call to mutate. Of the arguments and keywords, `calls` lists the calls of the library that it makes."""

    def __init__(self, name, targets, original, plain, calls, inputs, tolerance, implementation=None):
        self.calls = calls
        self.name, self.targets, self.original, self.plain, self.inputs = name, targets, original, plain, inputs
        self.compiled, self.tolerance, self.implementation = tg.compiled(original), tolerance or 0.0, implementation
        self.excused = {
            mutation for each in excuses() if any(t in each.targets for t in targets) for mutation in each.mutations
        }
        self.draws = any(isinstance(getattr(t, "__self__", None), np.random.RandomState) for t in targets)

    def cases(self, names, seed, inputs=None):
        """The name of a mutation, what it was applied to, and the inputs that it gives."""
        arguments, keywords = inputs or self.inputs
        given = dict(enumerate(arguments)) | keywords
        for name in names:
            generator = np.random.default_rng([seed, zlib.crc32(f"{self.name} {name}".encode())])
            with quietly():
                changes = {key: new for key, x in given.items() if (new := mutated(x, name, generator)) is not None}
            groups = [[key] for key in changes] + ([list(changes)] if len(changes) > 1 else [])
            for keys in groups if name not in self.excused else ():
                merged = given | {key: changes[key] for key in keys}
                inputs = tuple(merged[place] for place in range(len(arguments))), {key: merged[key] for key in keywords}
                yield name, f"{name} in {', '.join(map(str, keys))}", inputs

    def settings(self):
        """The call with one more keyword."""
        if not inspect.isfunction(self.implementation):
            return
        arguments, keywords = self.inputs
        for name, parameter in list(inspect.signature(self.implementation).parameters.items())[len(arguments) :]:
            default = parameter.default
            if name not in keywords and name not in self.excused and parameter.kind is not parameter.POSITIONAL_ONLY:
                values = self.outputs() if name == "out" else SETTINGS.get(name, ())
                for value in (not default,) if type(default) is bool else values:
                    yield name, f"{name}={_summary(value)}", (arguments, keywords | {name: value})

    def outputs(self):
        """Arrays for the result: of its own dtype, and of another."""
        result = Outcome(self.original, self.inputs).parts.get("result")
        return () if result is None else [np.zeros_like(result, dtype) for dtype in (None, np.float32)]

    def is_excused(self, inputs):
        with quietly():
            return any(
                _target_of(function, arguments) in excuse.targets and _applies(excuse, arguments, keywords)
                for function, arguments, keywords in self.calls(*inputs)
                for excuse in excuses()
            )

    def differences(self, cases, is_compiled, confirm=True):
        """At most one for each mutation. `is_compiled` says which go straight to the compiler."""
        failed = set()
        for name, label, inputs in cases:
            if name in failed:
                continue
            expected = Outcome(self.original, inputs, 0.05, self.draws)
            if isinstance(expected.error, Endless | MemoryError):
                continue
            compiled = _compiled_apart(self.original) if name in OF_CLASS else self.compiled
            runs = [compiled] if is_compiled(name) else [self.plain, compiled] if confirm else [self.plain]
            for run in runs:
                found = Outcome(run, inputs, 0.5 if run is self.plain else 30.0, self.draws)
                malformed = name not in OF_VALUE and not name.startswith("count")
                options = malformed, self.tolerance, self.draws, self.excused
                description = difference(self.original, inputs, found, expected, *options)
                if description is None or self.is_excused(inputs):
                    break
            else:
                failed.add(name)
                yield Difference(self.name, label, description, inputs)


def _subject_of_call(function, arguments, keywords, tolerance):
    target = _target_of(function, arguments)
    shown = [*map(_summary, arguments), *(f"{key}={_summary(value)}" for key, value in keywords.items())]
    name = f"{getattr(function, '__name__', f'.{function}')}({', '.join(shown)})"
    implementation = (MEMBERS if isinstance(function, str) else FUNCTIONS).get(target)
    inputs, plain = (arguments, keywords), call_on_library(function)
    return Subject(
        name,
        [target],
        _calling(function),
        plain,
        lambda *given: [(function, *given)],
        inputs,
        tolerance,
        implementation,
    )


def _is_self_contained(subject):
    """A call that takes one of the sample's functions, or that makes an object, is tested only within its sample."""
    if any(inspect.isfunction(x) or inspect.isgenerator(x) for _, x in leaves(subject.inputs)):
        return False
    outcome = Outcome(subject.original, subject.inputs)
    return outcome.error is not None or outcome.is_plain


@functools.cache
def subjects_of(topic, place):
    """The sample as a whole, its distinct calls, and whether those are all that it does."""
    sample, plain = samples_of(topic)[place], on_library(topic, place, set())
    with quietly():
        calls = {
            each.name: each
            for each in (_subject_of_call(*c, sample.tolerance) for c in calls_in(topic, place, sample.arguments))
        }
    alone = [call for call in calls.values() if _is_self_contained(call)]
    targets = sample.targets + [target for call in calls.values() for target in call.targets]
    whole = Subject(
        repr(sample),
        targets,
        _calling(sample.function),
        lambda arguments, _: plain(*arguments),
        lambda arguments, _: calls_in(topic, place, arguments),
        (sample.arguments, {}),
        sample.tolerance,
    )
    return whole, alone, 0 < len(alone) == len(calls)


def differences_of(topic, place, share=1.0, compiled_share=0.0, seed=0, confirm=True, names=tuple(MUTATIONS)):
    """Those found for one sample by a random share of the mutations.

    `compiled_share` is the share of new types that are compiled even though plain Python agrees. If it is not zero, the
    whole sample is compiled too. Without `confirm` nothing is compiled, and some reports are false.
    """
    generator = np.random.default_rng([seed, zlib.crc32(topic.encode()), place])
    whole, calls, is_covered = subjects_of(topic, place)

    def is_compiled(name):
        return confirm and (name in OF_CLASS or (name in OF_TYPE and generator.random() < compiled_share))

    for subject in calls if is_covered else [*calls, whole]:
        chosen = [name for name in names if generator.random() < share and (confirm or name not in OF_CLASS)]
        yield from subject.differences(subject.cases(chosen, seed), is_compiled, confirm)
        settings = [case for case in subject.settings() if generator.random() < share]
        yield from subject.differences(settings, is_compiled, confirm)
    if compiled_share:
        # Short arrays are unrolled and long ones vectorized, so the samples take turns.
        is_larger = (place + seed) % 2 and "larger" in variants_of(sample := samples_of(topic)[place])
        inputs = (arguments_of(sample, "larger"), {}) if is_larger else whole.inputs
        cases = whole.cases([name for name in names if name in OF_VALUE], seed, inputs)
        yield from whole.differences(cases, lambda _: True)
