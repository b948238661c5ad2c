"""The law of a weighted sum of independent chi-squares, each on one degree of freedom."""

import numpy as np

from trajmix.arrays import Array

ACCURACY = 1e-9


def weighted_tail(value: float, weights: Array) -> float:
    """P(sum > value) for a positive value, by Imhof's inversion of the characteristic function.

    Weights may be negative. The result is never below `ACCURACY`, the error of the integral.
    """
    from scipy.integrate import quad  # slow to import

    scaled = weights / value
    tilt = 0.25 / max(scaled.max(), ACCURACY)
    if -tilt - 0.5 * np.log1p(-2 * tilt * scaled).sum() < np.log(ACCURACY):  # Chernoff's bound
        return ACCURACY

    def amplitude(u: float) -> complex:
        return complex(np.exp(-0.5 * np.log(1 - 2j * u * scaled).sum()) / u)

    def head(log_u: float) -> float:
        u = np.exp(log_u)
        return float((amplitude(u) * np.exp(-1j * u)).imag * u)

    # The integrand Im(amplitude * exp(-iu)) dies slowly, so its tail goes to a rule made for Fourier integrals.
    cosine = quad(lambda u: amplitude(u).imag, 1, np.inf, weight="cos", wvar=1, epsabs=ACCURACY)[0]
    sine = quad(lambda u: amplitude(u).real, 1, np.inf, weight="sin", wvar=1, epsabs=ACCURACY)[0]
    start = np.log(1e-3 * ACCURACY / (1 + np.abs(scaled).sum()))
    total = quad(head, start, 0, epsabs=ACCURACY, limit=200)[0] + cosine - sine
    return float(np.clip(0.5 + total / np.pi, ACCURACY, 1))
