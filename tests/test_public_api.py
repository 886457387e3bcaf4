"""The public names and signatures stay as in the snapshot, and the reference lists them all.

After a deliberate change, run this file to write the snapshot again.
"""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tangential

ROOT = Path(__file__).parents[1]
SNAPSHOT = ROOT / "tests" / "data" / "public_api.txt"
SUBMODULES = ["interop", "layers", "losses", "manifolds", "optimizers"]
MODULES = ["tangential", *(f"tangential.{name}" for name in SUBMODULES)]


def public_objects(module_name):
    module = importlib.import_module(module_name)
    return {name: getattr(module, name) for name in sorted(module.__all__) if name not in SUBMODULES}


def is_ours(thing):
    return (inspect.isfunction(thing) or inspect.isclass(thing)) and thing.__module__.startswith("tangential")


class Spelled(str):
    __repr__ = str.__str__


def parameters_of(thing):
    """Names, kinds and defaults. Annotations are left out, since each Python prints them in its own way."""
    if not is_ours(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return ""
    parameters = []
    for each in inspect.signature(thing).parameters.values():
        is_named = callable(each.default) and each.default is not each.empty
        default = Spelled(each.default.__name__) if is_named else each.default
        parameters.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(parameters))


def members_of(cls):
    members = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        members |= dict.fromkeys(vars(base).get("__dataclass_fields__", ())) | vars(base)
    return {name: members[name] for name in sorted(members) if not name.startswith("_") or name == "__call__"}


def describe():
    lines = []
    for module_name in MODULES:
        for name, thing in public_objects(module_name).items():
            lines.append(f"{module_name}.{name}{parameters_of(thing)}")
            for member, value in members_of(thing).items() if inspect.isclass(thing) and is_ours(thing) else ():
                lines.append(f"    {member}{parameters_of(getattr(value, '__func__', value))}")
    return "\n".join(lines) + "\n"


def test_names_and_signatures_match_the_snapshot():
    assert describe().splitlines() == SNAPSHOT.read_text("utf-8").splitlines()


def test_type_checkers_are_told_of_the_same_names():
    stub = {}
    exec(Path(tangential.__file__).with_suffix(".pyi").read_text("utf-8"), stub)
    del stub["__builtins__"]
    assert stub == {x: getattr(tangential, x) for x in tangential.__all__}


def test_importing_the_package_loads_next_to_nothing():
    script = (
        "import sys, tangential; print(*(name for name in sys.modules if name.startswith(('tang', 'llvm', 'scipy'))))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert all(re.match(r"tangential($|\._source|\._platform)", name) for name in loaded)


def test_no_other_module_adds_a_public_name():
    for found in pkgutil.walk_packages(tangential.__path__, "tangential."):
        if "._" not in found.name and found.name not in MODULES:
            assert set(importlib.import_module(found.name).__all__) <= set(tangential.__all__), found.name


@pytest.mark.parametrize("module_name", MODULES)
def test_the_reference_has_every_name_with_its_signature(module_name):
    sections = re.split(r"^## (.*)\n", (ROOT / "docs" / "reference.md").read_text("utf-8"), flags=re.MULTILINE)
    section = sections[sections.index(f"`{module_name}`") + 1]
    listed = dict(re.findall(r"^\| `(\w+)(?:\[\w\]|(\(.*?\)))?` \|", section, re.MULTILINE))
    objects = public_objects(module_name)
    assert listed.keys() == objects.keys()
    for name, parameters in listed.items():
        if parameters or inspect.isfunction(objects[name]):
            assert parameters == parameters_of(objects[name]).replace(", /", ""), name


if __name__ == "__main__":
    SNAPSHOT.write_text(describe(), "utf-8")
