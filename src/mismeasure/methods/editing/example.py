"""A simulated business survey whose truth is known."""

import numpy as np
import pandas as pd

# Share of firms, turnover per employee (thousands), its spread, and the share that invest.
SECTORS = {
    "construction": (0.20, 160, 0.30, 0.70),
    "manufacturing": (0.22, 240, 0.35, 0.90),
    "retail": (0.26, 310, 0.30, 0.65),
    "services": (0.24, 110, 0.40, 0.55),
    "transport": (0.08, 140, 0.25, 0.80),
}
RESPONSES = ("turnover", "costs", "investment")
CORRELATION = np.array([[1.0, 0.9, 0.3], [0.9, 1.0, 0.25], [0.3, 0.25, 1.0]])
ERROR_RATE, INFLATION, UNIT_ERROR_RATE, GAP_RATE = 0.04, 14.0, 0.008, 0.03


def example_survey(firms: int = 3000, seed: int = 1) -> pd.DataFrame:
    """Annual returns in thousands, with errors, wrong units, gaps and true zeros.

    `staff` comes from a register and is right. The columns `true_*` hold what a review would find.
    """
    random = np.random.default_rng(seed)
    share, productivity, spread, invests = np.array(list(SECTORS.values())).T
    sector = random.choice(len(SECTORS), firms, p=share)
    staff = np.ceil(random.lognormal(2.6, 1.0, firms))
    typical = (productivity[sector] * staff**1.03)[:, None] * [1, 0.85, 0.04]
    scale = spread[sector, None] * [1, 1.05, 1.6]
    normal = random.multivariate_normal(np.zeros(3), CORRELATION, (2, firms), method="cholesky")
    variation, error = scale * normal
    truth = np.ceil(typical * np.exp(variation))
    truth[random.random(firms) > invests[sector], 2] = 0
    is_wrong = random.random((firms, 1)) < ERROR_RATE
    reported = np.ceil(truth * np.exp(is_wrong * INFLATION**0.5 * error))
    # Most firms that slip give every figure in single units; some only their turnover.
    slips = np.where(random.random((firms, 1)) < 0.7, 1000, [1000, 1, 1])
    reported *= np.where(random.random((firms, 1)) < UNIT_ERROR_RATE, slips, 1)
    reported[random.random((firms, 3)) < GAP_RATE] = np.nan
    return pd.DataFrame(
        {
            "firm": [f"F{number:05d}" for number in range(1, firms + 1)],
            "sector": np.array(list(SECTORS))[sector],
            # Large firms are all in the sample; a small one stands for many.
            "weight": np.select(
                [staff >= 100, staff >= 50, staff >= 20, staff >= 10], [1, 2, 5, 10], 25
            ),
            "staff": staff.astype(int),
            **dict(zip(RESPONSES, reported.T, strict=True)),
            **{f"true_{name}": values for name, values in zip(RESPONSES, truth.T, strict=True)},
        }
    )
