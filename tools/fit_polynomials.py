"""Fits the polynomials of the WGSL math library.

python tools/fit_polynomials.py > templates/wgsl/polynomials.json
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import NDArray
from scipy.special import erf, erfc, erfcx

Floats = NDArray[np.float64]

# Above this argument, the normal tail is less than 2^-126.
TAIL_END = 13.3
# Slightly more than ln(2) / 2, the largest remainder that range reduction leaves.
EXP_RADIUS = 0.35
# Above this argument, erfc and Gelu's tail are less than the smallest float64.
ERFC_END = 27.5


def generate_chebyshev_nodes(start: float, end: float) -> Floats:
    cosines: Floats = np.cos(np.linspace(0, np.pi, 2000))
    return start + (end - start) * (1 - cosines) / 2


def fit_minimax(x: Floats, y: Floats, degree: int, scale: Floats | None = None) -> dict[str, object]:
    """Minimize the largest error, relative to `scale` or else to y, by Lawson's reweighting.

    Coefficients are rounded to float32 in order of degree, and the remaining ones are refitted each time.
    """
    scale = y if scale is None else scale
    basis, target = x[:, None] ** np.arange(degree + 1) / scale[:, None], y / scale
    coefficients = np.zeros(degree + 1)
    for rounded_count in range(degree + 1):
        weights = np.ones_like(x)
        residual = target - basis[:, :rounded_count] @ coefficients[:rounded_count]
        for _ in range(300):
            sqrt_weights = np.sqrt(weights)
            coefficients[rounded_count:] = np.linalg.lstsq(
                basis[:, rounded_count:] * sqrt_weights[:, None], residual * sqrt_weights
            )[0]
            weights *= np.abs(basis @ coefficients - target) + 1e-30
            weights /= weights.sum()
        coefficients[rounded_count] = np.float32(coefficients[rounded_count])
    return {
        "coefficients": [float(str(np.float32(coefficient))) for coefficient in coefficients],
        "domain": [round(float(end), 3) for end in (x.min(), x.max())],
        "relative_error": float(f"{np.abs(basis @ coefficients - target).max():.1e}"),
    }


def fit_normal_tail(degree: int, shift: float, variable: str) -> dict[str, object]:
    """P such that Phi(-a) = exp(-a²/2) · t · P(variable), where t = 1 / (a + shift) and u = a · t."""
    u = generate_chebyshev_nodes(0, TAIL_END / (TAIL_END + shift))
    a = shift * u / (1 - u)
    x = {"u": u, "t": 1 / (a + shift)}[variable]
    return {
        "shift": shift,
        "variable": variable,
        **fit_minimax(x, erfcx(a / np.sqrt(2)) / 2 * (a + shift), degree),
    }


def fit_fixed_point(
    function: Callable[[Any], Any], start: float, end: float, degree: int
) -> dict[str, object]:
    """Interpolate at Chebyshev's nodes. Coefficients are integers in units of 2^-61, so sums may reach 4."""
    exact = mp.chebyfit(function, [start, end], degree + 1, asc=True)
    coefficients = [int(mp.nint(mp.ldexp(coefficient, 61))) for coefficient in exact]
    points = [mp.mpf(point) for point in generate_chebyshev_nodes(start, end)[1:-1:4]]
    error = max(abs(mp.ldexp(mp.polyval(coefficients, v, asc=True), -61) / function(v) - 1) for v in points)
    return {"coefficients": coefficients, "relative_error": float(f"{float(error):.1e}")}


def unpack_constant(value: Any) -> dict[str, int]:
    fraction, exponent = mp.frexp(value)
    return {"exponent": exponent, "fraction": int(mp.nint(mp.ldexp(fraction, 64)))}


def fit_float64() -> dict[str, object]:
    def scaled_erfc(v: Any) -> Any:
        """P such that erfc(z) = exp(-z²) · u · P(u - 1/2), where u = 1 / (1 + z / 4)."""
        u = v + 0.5
        z = 4 / u - 4
        return mp.erfc(z) * mp.exp(z * z) / u

    with mp.workprec(200):
        linear = mp.sqrt(8 / mp.pi) / mp.ln2
        constants = {
            "log2_e": 1 / mp.ln2,
            "sqrt_half": mp.sqrt(0.5),
            "gelu_linear": linear,
            "gelu_cubic": linear * mp.mpf("0.044715"),
        }
        polynomials = {
            "exp2_polynomial": fit_fixed_point(lambda v: 2**v, -0.5, 0.5, 11),
            "erf_polynomial": fit_fixed_point(lambda s: mp.erf(mp.sqrt(s)) / mp.sqrt(s), 0, 0.5, 10),
            "erfc_polynomial": fit_fixed_point(scaled_erfc, 4 / (4 + ERFC_END) - 0.5, 0.5, 22),
        }
        return {
            "constants": {name: unpack_constant(value) for name, value in constants.items()},
            "polynomials": polynomials,
        }


def fit_erf_tail(degree: int) -> dict[str, object]:
    """Q such that erf(a) = 1 - 2^Q(a). The error is that of erf."""
    a = generate_chebyshev_nodes(1, 4)
    return fit_minimax(a, np.log2(erfc(a)), degree, scale=erf(a) / erfc(a) / np.log(2))


def fit_log() -> dict[str, object]:
    """P such that log(1 + f) = f + f² · P(f). The error is that of the logarithm."""
    f = generate_chebyshev_nodes(np.sqrt(0.5) - 1, np.sqrt(2) - 1)
    return fit_minimax(f, (np.log1p(f) - f) / f**2, 8, scale=np.log1p(f) / f**2)


def fit_log2_by_ratio() -> dict[str, object]:
    """P such that log2(m) = 2s / ln 2 + s³ · P(s²), where s = (m - 1) / (m + 1)."""
    s = generate_chebyshev_nodes(1e-3, 3 - np.sqrt(8))
    return fit_minimax(s * s, 2 * (np.arctanh(s) - s) / s**3 / np.log(2), 3)


def fit_divided_by_x(
    function: Callable[[Floats], Floats], start: float, end: float, degree: int, power: int = 1
) -> dict[str, object]:
    """P such that function(x) = x · P(x^power)."""
    x = generate_chebyshev_nodes(start, end)
    return fit_minimax(x**power, function(x) / x, degree)


def fit_all_polynomials() -> dict[str, dict[str, object]]:
    r = generate_chebyshev_nodes(-EXP_RADIUS, EXP_RADIUS)
    return {
        "erf": fit_divided_by_x(erf, 1e-4, 1, 5, power=2),
        "erf_tail": fit_erf_tail(5),
        "exp": fit_minimax(r, np.exp(r), 6),
        "expm1_precise": fit_divided_by_x(np.expm1, -0.7, 0.7, 7),
        "expm1_fast": fit_divided_by_x(np.expm1, -0.35, 0.35, 4),
        "log_precise": fit_log(),
        "log_fast": fit_divided_by_x(np.log1p, -0.17, 0.17, 4),
        "log2": fit_divided_by_x(lambda f: np.log1p(f) / np.log(2), np.sqrt(0.5) - 1, np.sqrt(2) - 1, 7),
        "log2_by_ratio": fit_log2_by_ratio(),
        "softplus_precise": fit_divided_by_x(np.log1p, 1e-9, 1, 9),
        "softplus_fast": fit_divided_by_x(np.log1p, 1e-9, 1, 6),
        "tanh_precise": fit_divided_by_x(np.tanh, 1e-4, 0.625, 5, power=2),
        "tanh_fast": fit_divided_by_x(np.tanh, 1e-4, 0.5, 3, power=2),
        # Each shift is the multiple of 1/4 that is best for its degree; above 2.75, rounding errors grow.
        "normal_tail_precise": fit_normal_tail(9, shift=2.5, variable="u"),
        # t saves a multiplication, but amplifies the error of its division.
        "normal_tail_fast": fit_normal_tail(6, shift=2.75, variable="t"),
        "float64": fit_float64(),
    }


if __name__ == "__main__":
    print(json.dumps(fit_all_polynomials(), indent=2))
