"""`mm.editing` on real populations with planted errors, and on simulated ones with small strata."""

from functools import partial

import numpy as np
import pandas as pd

import mismeasure as mm
from calibration._surveys import (
    HELD_OUT,
    PROFIT,
    THRESHOLD,
    TUNED_ON,
    Population,
    misses,
    oracle,
    with_errors,
    worked,
)
from calibration.harness import Average, Event, Study

TITLE = "Editing real surveys"
VISIBLE = ["noise", "thousand", "nines", "zero", "mixed", "quarter", "batch"]


def planted(random, populations, kinds):
    population, errors = random.choice(populations), random.choice(kinds)
    truth = population.survey(random)
    data = with_errors(truth, population.responses, errors, random)
    return population, data, truth


def first_review(population, data):
    fit = mm.editing(population.formula, data, by="stratum" if "stratum" in data else None)
    return fit.review(THRESHOLD, "weight")


def cycle(random, populations, kinds):
    population, data, truth = planted(random, populations, kinds)
    review, responses = first_review(population, data), population.responses
    done = worked(review, truth)
    outcomes = {"the cycle misses": Event(misses(done.corrected(), truth, responses), at_most=True)}
    if len(kinds) > 1:
        outcomes["records checked"] = Average(done.n_checked)
        outcomes["by the oracle"] = Average(oracle(data, truth, responses))
        plain = mm.contamination(population.formula, data).review(THRESHOLD, "weight")
        outcomes["listed by mm.contamination"] = Average(plain.n_selected)
        outcomes["which misses"] = Average(100 * misses(data, truth, responses, plain.rows), "%")
    elif kinds == ["mixed"]:
        is_wrong = (data[responses] != truth[responses]).loc[review.rows]
        single = is_wrong[(is_wrong.sum(axis=1) == 1) & (len(responses) > 1)]
        if len(single):
            named = review.table["suspect"][single.index] == single.idxmax(axis=1)
            outcomes["the wrong cell is named"] = Average(100 * named.mean(), "%")
    return outcomes


def audit(random, populations, kinds):
    population, data, truth = planted(random, populations, kinds)
    review, responses = worked(first_review(population, data), truth), population.responses
    seed = int(random.integers(10**6))
    fixed, finished = (worked(review.audit(size, seed), truth) for size in (100, None))
    limits = fixed.remaining.iloc[0]
    left = truth["weight"] @ (fixed.corrected() - truth)[responses[0]] / limits["total"]
    is_covered = limits["lower"] - 1e-12 <= left <= limits["upper"] + 1e-12
    return {
        "the limits of 100 records fail": Event(not is_covered, at_most=True),
        "the finished audit misses": Event(misses(finished.corrected(), truth, responses), True),
        "records checked in all": Average(finished.n_checked),
    }


class Stratified(Population):
    """Lognormal, with a level, slopes and a spread for each stratum."""

    def survey(self, random):
        rows, strata = self.source
        stratum, x = random.integers(strata, size=rows), random.normal(0, 1.1, (rows, 1))
        level, slopes = random.normal([[0], [0.9]], [[0.5], [0.08]], (strata, 2, 2))[
            stratum
        ].swapaxes(0, 1)
        noise = random.multivariate_normal([0, 0], [[0.09, 0.04], [0.04, 0.12]], rows)
        values = np.exp(
            level + slopes * x + noise * random.lognormal(0, 0.25, (strata, 1))[stratum]
        )
        return pd.DataFrame(values, columns=["a", "b"]).assign(
            x=np.exp(x), stratum=stratum, weight=1.0
        )


def studies(group, named):
    named = {name: population for name, population in named.items() if population.is_available}
    everyone = list(named.values())
    for kind in VISIBLE:
        yield Study(
            f"{group}, {kind}", partial(cycle, populations=everyone, kinds=[kind]), runs=600
        )
    for name, population in named.items():
        yield Study(
            f"{group}, {name}", partial(cycle, populations=[population], kinds=VISIBLE), runs=420
        )
    for name, kinds in {"tax": ["tax"], "the other kinds": VISIBLE}.items():
        yield Study(
            f"{group}, audit, {name}", partial(audit, populations=everyone, kinds=kinds), runs=400
        )


def small_strata(random, rows, strata):
    population = Stratified("a + b ~ x", (rows, strata))
    return cycle(random, [population], [random.choice(["noise", "zero", "quarter", "thousand"])])


STUDIES = [
    *studies("Tuned on", TUNED_ON),
    *studies("Held out", HELD_OUT),
    Study(
        "1,500 simulated rows in 150 strata", partial(small_strata, rows=1500, strata=150), runs=600
    ),
    Study("300 simulated rows in 30 strata", partial(small_strata, rows=300, strata=30), runs=600),
]
if PROFIT.is_available:
    lost_signs = partial(audit, populations=[PROFIT], kinds=["sign"])
    STUDIES.insert(-2, Study("Tarragona's profits, audit, lost signs", lost_signs, runs=200))
