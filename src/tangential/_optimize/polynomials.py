"""Ints as polynomials in the values that are not arithmetic, so that indices with symbolic strides can be compared."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from tangential._ir.builder import Builder
from tangential._ir.integers import form_of
from tangential._ir.nodes import INT, ZERO, Op, Value, constant

Monomial = tuple[Value, ...]


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @staticmethod
    def number(number: int) -> Polynomial:
        return Polynomial({(): number})

    @staticmethod
    def of(value: Value, renamed: Mapping[Value, Value], effort: int = 5) -> Polynomial:
        shift, atoms = form_of(value)
        total = Polynomial.number(shift)
        for atom, factor in atoms.items():
            operation = atom.operation
            if effort and atom in renamed:
                term = Polynomial.of(renamed[atom], renamed, effort - 1)
            elif effort and operation is not None and operation.name is Op.MULTIPLY:
                left, right = (Polynomial.of(operand, renamed, effort - 1) for operand in operation.operands)
                term = left * right if len(left.terms) * len(right.terms) <= 32 else Polynomial({(atom,): 1})
            else:
                term = Polynomial({(atom,): 1})
            total = total._plus(term, factor)
        return total

    def _plus(self, other: Polynomial, sign: int) -> Polynomial:
        terms = dict(self.terms)
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return Polynomial(terms)

    def __add__(self, other: Polynomial) -> Polynomial:
        return self._plus(other, 1)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self._plus(other, -1)

    def __neg__(self) -> Polynomial:
        return NOTHING - self

    def __mul__(self, other: Polynomial) -> Polynomial:
        terms: dict[Monomial, int] = {}
        for these, left in self.terms.items():
            for those, right in other.terms.items():
                monomial = tuple(sorted(these + those, key=id))
                terms[monomial] = terms.get(monomial, 0) + left * right
        return Polynomial(terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def shift(self) -> int:
        return self.terms.get((), 0)

    def atoms(self) -> set[Value]:
        return {atom for monomial in self.terms for atom in monomial}

    def split(self, atom: Value) -> tuple[Polynomial, Polynomial]:
        """The coefficient of the atom, and the terms without it."""
        coefficient, rest = {}, {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                position = monomial.index(atom)
                coefficient[monomial[:position] + monomial[position + 1 :]] = factor
            else:
                rest[monomial] = factor
        return Polynomial(coefficient), Polynomial(rest)

    def is_never_negative(self) -> bool:
        """Measured from its lower bound, each atom is at least zero, so it is enough that no coefficient is less."""
        total = NOTHING
        for monomial, factor in self.terms.items():
            term = Polynomial.number(factor)
            for atom in monomial:
                term *= Polynomial({(atom,): 1, (): atom.low})
            total += term
        return all(factor > 0 for factor in total.terms.values())

    def magnitude(self) -> Polynomial | None:
        """The absolute value, if the sign is known."""
        return self if self.is_never_negative() else -self if (-self).is_never_negative() else None

    def emit(self, builder: Builder, mapping: Mapping[Value, Value]) -> Value:
        """Outer values are combined first, so that the builder can take them out of the inner loops."""

        def depth(value: Value) -> int:
            return value.region.depth if value.region else -1

        products = [
            reduce(builder.multiply, [constant(factor, INT), *sorted(map(mapping.get, atoms, atoms), key=depth)])
            for atoms, factor in self.terms.items()
        ]
        return reduce(builder.add, [ZERO, *sorted(products, key=depth)])


NOTHING, UNIT = Polynomial({}), Polynomial.number(1)
