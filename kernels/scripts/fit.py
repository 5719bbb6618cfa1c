"""Fits the polynomials of src/math/coefficients.rs and prints them as Rust. Needs numpy and mpmath."""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

mp.mp.prec = 300
Function = Callable[[Any], Any]


def fit(
    name: str, doc: str, f: Function, weight: Function, span: tuple[float, float], terms: int, ty: str = "f32"
) -> None:
    """Minimises the largest weighted error by Lawson's iteration, rounding one coefficient at a time."""
    low, high = span
    xs = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    scale = np.array([abs(float(weight(mp.mpf(x)))) for x in xs])
    rest = np.array([float(f(mp.mpf(x))) for x in xs]) * scale
    basis = np.vander(xs, terms, increasing=True) * scale[:, None]
    found = []
    for term in range(terms):
        emphasis = np.ones_like(xs)
        for _ in range(60):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis[:, term:] * root[:, None], rest * root, rcond=None)[0]
            emphasis *= np.abs(basis[:, term:] @ solution - rest) + 1e-30
            emphasis /= emphasis.sum()
        found.append(np.float32(solution[0]) if ty == "f32" else solution[0])
        rest -= basis[:, term] * float(found[-1])
    print(f"\n/// {doc} Error {np.abs(rest).max():.1e}.")
    print(f"pub const {name}: [{ty}; {terms}] = [{', '.join(str(c) for c in found)}];")


def odd(name: str, f: Function, limit: float, terms: int) -> None:
    """Fits p in f(x) = x + x^3 p(x^2), for relative error."""
    doc = f"`{name.lower()}(x) = x + x^3 p(x^2)` for `|x| <= {limit}`."

    def tail(z: mp.mpf) -> mp.mpf:
        return (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    fit(name, doc, tail, lambda z: z * mp.sqrt(z) / f(mp.sqrt(z)), (0, limit**2), terms)


def scaled_erfc(u: Any) -> Any:
    x = 2 * (1 + u) / (1 - u)
    return mp.erfc(x) * mp.exp(x * x) * (x + 2)


def log2_ratio(z: Any) -> Any:
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.log(2)


def main() -> None:
    print("//! Minimax polynomials `p`, lowest power first, as `scripts/fit.py` finds them.")
    print("\n#![allow(clippy::approx_constant)]")
    fit(
        "EXP",
        "`exp(x) = 1 + x + x^2 p(x)` for `|x| <= ln(2) / 2`.",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        (-0.3467, 0.3467),
        5,
    )
    fit("EXP2", "`2^x = 1 + x p(x)` for `|x| <= 1 / 2`.", lambda x: (2**x - 1) / x, lambda x: x / 2**x, (-0.5, 0.5), 6)
    fit(
        "LOG",
        "`log(1 + x) = x + x^2 p(x)` for `1 + x` within a factor `sqrt(2)` of 1.",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        (-0.293, 0.4143),
        8,
    )
    fit(
        "ERF_NEAR",
        "`erf(x) = x + x p(x^2)` for `|x| <= 1`.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1),
        6,
    )
    fit(
        "ERF_FAR",
        "`erf(1 + x) = 1 - 2^p(x)` for `0 <= x <= 3`.",
        lambda x: mp.log(mp.erfc(1 + x), 2),
        lambda x: mp.erfc(1 + x) + 1e-6,
        (0, 3),
        7,
    )
    fit(
        "ERFC",
        "`erfc(x) = exp(-x^2) p((x - 2) / (x + 2)) / (x + 2)` for `0 <= x <= 10.1`.",
        scaled_erfc,
        lambda u: 1 / scaled_erfc(u),
        (-1, 0.67),
        10,
    )
    odd("SIN", mp.sin, 1.65, 5)
    odd("ASIN", mp.asin, 0.5, 5)
    odd("ATAN", mp.atan, 1, 8)
    odd("SINH", mp.sinh, 1, 3)
    fit(
        "WIDE_LOG2",
        "`log2((1 + x) / (1 - x)) = x p(x^2)` for `|x| <= 0.172`.",
        log2_ratio,
        lambda z: 1 / log2_ratio(z),
        (0, 0.0295),
        5,
        "f64",
    )
    fit(
        "WIDE_EXP2",
        "`2^x = 1 + x p(x)` for `|x| <= 1 / 2`.",
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
        (-0.5, 0.5),
        7,
        "f64",
    )

    print("\n/// `1 / pi` as the sum of two doubles, for arguments from 0, 2^50, 2^76 and 2^102 upwards.", end="")
    print(" Each leaves out the")
    print("/// leading bits whose product with such an argument is an even integer.")
    parts = []
    for lowest_bit in (0, 27, 53, 79):
        period = mp.mpf(2) ** (1 - lowest_bit)
        value = 1 / mp.pi - mp.nint(1 / mp.pi / period) * period
        parts.append((float(value), float(value - float(value))))
    print(f"pub const INVERSE_PI: [(f64, f64); 4] = {parts};")


if __name__ == "__main__":
    main()
