"""The functions of `scipy.special` that the compiler's library lacks."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from tangential._general.leaves.following import constant, follows, lost


def special(names: str) -> Any:
    return follows(f"scipy.special._ufuncs: {names}")


def along(x: Any, slope: Any) -> Any:
    """What has this slope in `x`."""
    return constant(slope) * np.asarray(x)


@special("_lambertw")
def lambert_w(w: Any, z: Any, branch: Any, tolerance: Any, /) -> Any:
    return along(z, np.exp(-w) / (1 + w))


@special("wrightomega")
def wright_omega(w: Any, z: Any, /) -> Any:
    return along(z, w / (1 + w))


@special("poch")
def rising_factorial(result: Any, a: Any, m: Any, /) -> Any:
    start, end = constant(a), constant(a) + constant(m)
    # Gamma has poles there, which the product may not have.
    poles = np.where((result == 0) | ((start <= 0) & (start % 1 == 0)), lost("`poch` at a pole", a, m), 0.0)
    return along(np.add(a, m), result * scipy.special.psi(end)) - along(a, result * scipy.special.psi(start)) + poles


@special("cosm1")
def cosine_less_one(_: Any, x: Any, /) -> Any:
    return np.cos(x)


@special("powm1")
def power_less_one(_: Any, x: Any, y: Any, /) -> Any:
    return np.float_power(x, y)


@special("sindg")
def sine_of_degrees(_: Any, x: Any, /) -> Any:
    return np.sin(np.radians(x))


@special("cosdg")
def cosine_of_degrees(_: Any, x: Any, /) -> Any:
    return np.cos(np.radians(x))


@special("tandg")
def tangent_of_degrees(_: Any, x: Any, /) -> Any:
    return np.tan(np.radians(x))


@special("boxcox1p")
def box_cox_of_one_more(_: Any, x: Any, power: Any, /) -> Any:
    logarithm = np.log1p(x)
    return logarithm * scipy.special.exprel(power * logarithm)


@special("inv_boxcox")
def inverse_box_cox(x: Any, y: Any, power: Any, /) -> Any:
    return along(y - scipy.special.boxcox(x, power), x ** (1 - constant(power)))


@special("inv_boxcox1p")
def inverse_box_cox_of_one_more(x: Any, y: Any, power: Any, /) -> Any:
    return along(y - scipy.special.boxcox1p(x, power), (1 + x) ** (1 - constant(power)))


@special("owens_t")
def owens_t(_: Any, h: Any, a: Any, /) -> Any:
    height, slant = constant(h), constant(a)
    by_height = -np.exp(-(height**2) / 2) * scipy.special.erf(slant * height / np.sqrt(2)) / np.sqrt(8 * np.pi)
    return along(h, by_height) + along(a, np.exp(-(height**2) * (1 + slant**2) / 2) / (2 * np.pi * (1 + slant**2)))


@special("wofz")
def faddeeva(w: Any, z: Any, /) -> Any:
    at, series = constant(z) + 0j, 1.0
    for term in range(12, 0, -1):  # far out, the exact slope is a small difference
        series = 1 + series * (term + 0.5) / at**2
    far = -1j / np.sqrt(np.pi) / at**2 * series - np.where(at.imag < 0, 4 * at * np.exp(-(at**2)), 0)
    return along(z, np.where(np.abs(at) > 20, far, 2j / np.sqrt(np.pi) - 2 * at * w))


@special("voigt_profile")
def voigt_profile(_: Any, x: Any, sigma: Any, gamma: Any, /) -> Any:
    is_sharp = constant(sigma) == 0
    width = np.where(is_sharp, 1.0, sigma) * np.sqrt(2)
    blurred = scipy.special.wofz((x + 1j * np.asarray(gamma)) / width).real / (width * np.sqrt(np.pi))
    return np.where(is_sharp, gamma / np.pi / (np.square(x) + np.square(gamma)), blurred)


@special("hyp0f1")
def hypergeometric_0f1(_: Any, b: Any, z: Any, /) -> Any:
    low = constant(b)
    return along(z, scipy.special.hyp0f1(low + 1, constant(z)) / low) + lost("`hyp0f1` in its parameter", b)


@special("hyp1f1")
def hypergeometric_1f1(_: Any, a: Any, b: Any, z: Any, /) -> Any:
    top, low = constant(a), constant(b)
    slope = top / low * scipy.special.hyp1f1(top + 1, low + 1, constant(z))
    return along(z, slope) + lost("`hyp1f1` in its parameters", a, b)


@special("hyp2f1")
def hypergeometric_2f1(_: Any, a: Any, b: Any, c: Any, z: Any, /) -> Any:
    first, second, low = constant(a), constant(b), constant(c)
    slope = first * second / low * scipy.special.hyp2f1(first + 1, second + 1, low + 1, constant(z))
    return along(z, slope) + lost("`hyp2f1` in its parameters", a, b, c)


@special("hyperu")
def tricomi(_: Any, a: Any, b: Any, x: Any, /) -> Any:
    slope = -constant(a) * scipy.special.hyperu(constant(a) + 1, constant(b) + 1, constant(x))
    return along(x, slope) + lost("`hyperu` in its parameters", a, b)


@special("airy")
def airy(result: Any, z: Any, /) -> Any:
    first, first_slope, second, second_slope = result
    return along(z, first_slope), along(z, z * first), along(z, second_slope), along(z, z * second)


@special("sici")
def sine_and_cosine_integrals(_: Any, x: Any, /) -> Any:
    at = constant(x)
    return along(x, np.sinc(at / np.pi)), along(x, np.cos(at) / at)


@special("fresnel")
def fresnel(_: Any, x: Any, /) -> Any:
    angle = np.pi / 2 * constant(x) ** 2
    return along(x, np.sin(angle)), along(x, np.cos(angle))


@special("expn")
def exponential_integral(_: Any, n: Any, x: Any, /) -> Any:
    order, at = constant(n), constant(x)
    return along(x, -np.where(order == 0, np.exp(-at) * (1 + at) / at**2, scipy.special.expn(abs(order - 1), at)))


@special("spence")
def spence(_: Any, z: Any, /) -> Any:
    at = constant(z)
    return along(z, np.where(at == 1, -1.0, np.log(at) / (1 - at)))


def _carlson(angle: Any, m: Any) -> Any:
    """The integral of `sin(t)**2 / sqrt(1 - m * sin(t)**2)` up to the angle."""
    turns = np.rint(angle / np.pi)
    sine, cosine = np.sin(angle - np.pi * turns), np.cos(angle)
    whole = np.where(turns == 0, 0.0, 2 * turns * scipy.special.elliprd(0, 1 - m, 1))
    return (sine**3 * scipy.special.elliprd(cosine**2, 1 - m * sine**2, 1) + whole) / 3


@special("ellipeinc")
def incomplete_elliptic_e(_: Any, phi: Any, m: Any, /) -> Any:
    angle, modulus = constant(phi), constant(m)
    return along(phi, np.sqrt(1 - modulus * np.sin(angle) ** 2)) + along(m, -_carlson(angle, modulus) / 2)


@special("ellipkinc")
def incomplete_elliptic_k(result: Any, phi: Any, m: Any, /) -> Any:
    angle, modulus = constant(phi), constant(m)
    root = np.sqrt(1 - modulus * np.sin(angle) ** 2)
    by_modulus = (result - _carlson(angle, modulus) - np.sin(2 * angle) / (2 * root)) / (2 * (1 - modulus))
    return along(phi, 1 / root) + along(m, by_modulus)


@special("ellipj")
def jacobi_elliptic(result: Any, u: Any, m: Any, /) -> Any:
    sine, cosine, delta, angle = result
    angle = along(u - scipy.special.ellipkinc(angle, m), delta)
    return (
        cosine * angle,
        -sine * angle,
        -along(angle, m * sine * cosine / delta) - along(m, sine**2 / 2 / delta),
        angle,
    )


def _by_scipys_slope(name: str, slope_name: str | None = None) -> None:
    @special(name if slope_name else f"_{name}")
    def bessel(_: Any, order: Any, z: Any, /) -> Any:
        given = constant(order), constant(z)
        slope = getattr(scipy.special, slope_name or name)(*given, 1)
        return along(z, slope) + lost(f"`{name}` in its order", order)


_by_scipys_slope("hankel1", "h1vp")
_by_scipys_slope("hankel2", "h2vp")


def _of_spherical_slope(kind: str) -> None:
    """It is a blend of the two neighbouring orders."""

    @special(f"_spherical_{kind}n_d")
    def curvature(_: Any, order: Any, z: Any, /) -> Any:
        function = getattr(scipy.special, f"spherical_{kind}n")
        below, above = (function(each, constant(z), True) for each in (np.abs(order - 1), order + 1))
        blend = (-1 if kind == "k" else 1) * order * below + (1 if kind == "i" else -1) * (order + 1) * above
        return along(z, blend / (2 * order + 1))


for _kind in "jyik":
    _by_scipys_slope(f"spherical_{_kind}n")
    _of_spherical_slope(_kind)
