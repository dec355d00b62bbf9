"""Simulated data: Logistic regression with 300,000 rows.

Scale multiplies rows.
"""

import numpy as np

from benchmarks.simulate import Values, expit

SEED = 303


def simulate(rng: np.random.Generator, scale: int) -> tuple[Values, Values]:
    """Return the data and the initial values."""
    n = 300_000 * scale
    x1, x2 = rng.normal(size=(2, n))
    return {"N": n, "y": rng.binomial(1, expit(-0.5 + x1 - 0.3 * x2)), "x1": x1, "x2": x2}, {}
