"""The three decorators, `wrt` and `where`, and the registry of rules, in plain Python."""

from .annotations import counts_as_float, parameter_annotations, result_annotation
from .declared import Declaration, check_declared, declarations_in, declared_sets, resolve_wrt, widest_declared
from .decorators import collecting_errors, derivative, differentiable, transpose
from .examples import example_from_annotation
from .pairs import ValueWithDifferential, ValueWithPullback
from .rules import Rule, applicable_rules, has_rules, rules_in
from .selection import ALL, Selection
from .storage import registry
