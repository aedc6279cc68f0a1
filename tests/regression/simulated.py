"""Data with a known truth."""

import numpy as np
import pandas as pd
from scipy.special import expit


def simulate(n=1500, seed=0):
    """`w` labels `true` with rates 0.1 and 0.15; `t` is `true` in a random quarter of the rows."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    true = random.random(n) < expit(-0.5 + 2 * x)
    eta = 0.2 + true + 0.5 * x
    columns = {
        "x": x,
        "z": z,
        "g": random.choice(list("abc"), n),
        "true": 1 * true,
        "w": 1 * (true ^ (random.random(n) < np.where(true, 0.15, 0.1))),
        "t": np.where(random.random(n) < 0.25, true, np.nan),
        "linear": eta + random.normal(size=n),
        "logit": 1 * (random.random(n) < expit(eta - 1)),
        "probit": 1 * (random.normal(size=n) < eta - 1),
        "poisson": random.poisson(np.exp(eta)),
    }
    return pd.DataFrame(columns)


def codes(result):
    return {finding.code for finding in result.findings}
