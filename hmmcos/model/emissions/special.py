"""Special functions, in forms that keep their digits at extreme arguments, and the search for a maximum."""

import math
from collections.abc import Callable

import numpy as np

from hmmcos.arrays import Floats, log

# From here on the asymptotic series are right to 1e-13. A smaller argument is raised by this much.
LARGE = 10


def deviance(ratio: Floats) -> Floats:
    """r - 1 - log r, which is 0 at 1 and positive elsewhere."""
    return ratio - 1 - log(ratio)


def log_peak(z: Floats) -> Floats:
    """z log z - z - log Gamma(z), without their cancellation. For a large z, it is about log(z / 2 pi) / 2."""
    is_small = z < LARGE
    raised = z + LARGE * is_small
    s = raised**-2
    stirling = (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s / 1188)))) / raised
    peak = np.log(raised / (2 * math.pi)) / 2 - stirling
    small, raised = z[is_small], raised[is_small]
    rising_factorial = (small[:, None] + np.arange(LARGE)).prod(axis=1)
    peak[is_small] += small * np.log(small) - raised * np.log(raised) + LARGE + np.log(rising_factorial)
    return peak


def log_peak_slope(z: Floats) -> Floats:
    """The derivative of `log_peak`: log z - digamma(z)."""
    is_small = z < LARGE
    inverse = 1 / (z + LARGE * is_small)
    s = inverse * inverse
    slope = inverse / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    small = z[is_small]
    slope[is_small] += (1 / (small[:, None] + np.arange(LARGE))).sum(axis=1) - np.log1p(LARGE / small)
    return slope


def scaled_bessel(x: Floats) -> Floats:
    """I0(x) exp(-x). Where I0 would overflow, the asymptotic series is right to 1e-12."""
    small, large = x.clip(max=700), x.clip(min=700)
    series = 1 + 1 / (8 * large) + 9 / (128 * large**2) + 75 / (1024 * large**3)
    return np.where(x < 700, np.i0(small) * np.exp(-small), series / np.sqrt(2 * np.pi * large))


def maximum(slope: Callable[[float], float], start: float, low: float, high: float) -> float:
    """Where a function with one peak is highest, from `low` > 0 to `high`. `slope` has the sign of its derivative."""
    near = far = min(max(start, low), high)
    near_slope = far_slope = slope(near)
    factor = math.exp(math.copysign(0.05, near_slope))
    while near_slope * far_slope > 0:
        near, near_slope = far, far_slope
        far, factor = min(max(near * factor, low), high), factor**3
        if far == near:
            return far
        far_slope = slope(far)
    # False position in logs, with the correction of Anderson and Björck (1973) for an end that stays put.
    while far_slope and abs(far / near - 1) > 1e-9:
        between = far * (near / far) ** max(far_slope / (far_slope - near_slope), 1e-10)
        its_slope = slope(between)
        if between == far:
            break
        if its_slope * far_slope < 0:
            near, near_slope = far, far_slope
        else:
            near_slope *= max(1 - its_slope / far_slope, 0.5)
        far, far_slope = between, its_slope
    return far
