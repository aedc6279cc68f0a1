from functools import partial

import numpy as np

import mismeasure as mm
from calibration import _grades as simulated
from calibration.harness import Event, Interval, Study

TITLE = "Ordinal regression"

EFFECTS = {"x": 1.0, "t": -0.6}
ICC = 0.64 / (0.64 + np.pi**2 / 3)


def intervals(fit, truths):
    limits, estimates = fit.conf_int(), fit.params
    return {
        name: Interval(true, estimates[name], *limits.loc[name]) for name, true in truths.items()
    }


def rejects(test, at_most=False):
    return Event(None if np.isnan(test.pvalue) else test.pvalue < 0.05, at_most)


def clustered(random, clusters, size, tests=False):
    fit = mm.ordinal("y ~ x + t + c + (1 | g)", simulated.grades(random, clusters, size))
    found = intervals(fit, {"x": 1.0, "c": 0.0, "1|2": simulated.CUTS[0], "sd(g)": 0.8})
    found["icc"] = Interval(ICC, *fit.variance_components().loc["g", ["icc", "lower", "upper"]])
    return found | ({"group test": rejects(fit.goodness_of_fit())} if tests else {})


def slopes(random):
    fit = mm.ordinal("y ~ x + t + (x | g)", simulated.grades(random, 40, 25, slope_sd=0.6))
    return intervals(fit, {"x": 1.0, "sd(g)": 0.8, "sd(g, x)": 0.6, "cor(g, Intercept, x)": 0.0})


def crossed(random):
    data = simulated.grades(random, 40, 20)
    data["item"] = np.arange(len(data)) % 20
    data = simulated.regraded(data, data["latent"] + 0.6 * random.normal(size=20)[data["item"]])
    fit = mm.ordinal("y ~ x + t + (1 | g) + (1 | item)", data)
    return intervals(fit, {"x": 1.0, "sd(g)": 0.8, "sd(item)": 0.6})


def assumptions(random):
    fit = mm.ordinal("y ~ x + t + (1 | g)", simulated.grades(random, 30, 12), quadrature=1)
    return {"test of proportional odds": rejects(fit.proportional_odds_test())}


def no_variance(random):
    data = simulated.grades(random, 40, 10, sd=0)
    test = mm.ordinal("y ~ x + t", data).compare(
        mm.ordinal("y ~ x + t + (1 | g)", data, quadrature=1)
    )
    return {"test of a variance": rejects(test, at_most=True)}


def single(random, rows):
    fit = mm.ordinal("y ~ x + t", simulated.grades(random, rows, 1, sd=0))
    result = fit.goodness_of_fit(groups=6 if rows < 200 else 10)
    tests = {
        "Lipsitz": result.lipsitz,
        "Hosmer-Lemeshow": result.hosmer_lemeshow,
        "Pulkstenis-Robinson": result.pulkstenis_robinson,
        "test of proportional odds": result.proportional_odds,
        "Brant": result.proportional_odds.brant,
    }
    return intervals(fit, EFFECTS) | {name: rejects(test) for name, test in tests.items()}


def derived(random):
    """The true mean effect of t on P(y = 1) is that over this sample's x."""
    data = simulated.grades(random, 400, 1, sd=0)
    fit = mm.ordinal("y ~ t + x", data)
    lowest = [1 / (1 + np.exp(data["x"] - 0.6 * t - simulated.CUTS[0])) for t in (0, 1)]
    effect = fit.marginal_effects().iloc[0][["estimate", "lower", "upper"]]
    return {
        "marginal effect": Interval((lowest[1] - lowest[0]).mean(), *effect),
        "scale test": rejects(fit.scale_test()),
        "trend(t)": intervals(mm.ordinal("y ~ x", data, trend="t"), {"trend(t)": 0.0})["trend(t)"],
    }


def selection(random):
    fit = mm.ordinal("y ~ x + f", simulated.grades(random, 300, 1, sd=0, effects=(1, 0)))
    return {"a useless factor enters": Event("f" in mm.stepwise(fit, keep="x").selected)}


def robust(random, clusters):
    fit = mm.ordinal("y ~ x + c", simulated.grades(random, clusters, (5, 25)), cluster="g")
    return intervals(fit, {"c": 0.0})


def misclassified(random, kind, clusters=100, terms=" + (1 | g)"):
    data = simulated.with_errors(
        random, simulated.grades(random, clusters, 20, sd=0.8 * bool(terms))
    )
    knowledge = {
        "matrix": {"matrix": simulated.MATRIX},
        "checked": {"truth": "truth"},
        "nothing": {},
        "adjacent": {"truth": "truth", "adjacent": True},
        "counts": {"counts": simulated.validation_counts(random)},
    }[kind]
    fit = mm.ordinal(f"y ~ x + t{terms}", data, error=mm.Misclassified("y", **knowledge))
    down = {"down": simulated.DOWN}
    rates = {"adjacent": down, "nothing": down, "matrix": {}}.get(
        kind, {"error(2->3)": simulated.UP}
    )
    return intervals(fit, EFFECTS | rates | ({"sd(g)": 0.8} if terms else {}))


def stereotype(random, rows):
    fit = mm.stereotype("y ~ x + t", simulated.stereotyped(random, rows))
    return intervals(fit, {"x": 1.5, "t": -0.9, "score[2]": 0.3})


STUDIES = [
    Study("15 clusters of 10 to 20", partial(clustered, clusters=15, size=(10, 20), tests=True)),
    Study("60 clusters of 5 to 25", partial(clustered, clusters=60, size=(5, 25), tests=True)),
    Study("150 clusters of 1 to 4", partial(clustered, clusters=150, size=(1, 4)), awkward=True),
    Study("Random slopes, 40 clusters of 25", slopes),
    Study("40 raters crossed with 20 items", crossed),
    Study("30 clusters of 12", assumptions),
    Study("40 clusters that do not differ", no_variance),
    Study("Single level, 150 rows", partial(single, rows=150)),
    Study("Single level, 1,000 rows", partial(single, rows=1000)),
    Study("Single level, 400 rows", derived),
    Study("Forward selection, 300 rows", selection),
    Study("Robust errors, 60 clusters", partial(robust, clusters=60)),
    Study("Robust errors, 15 clusters", partial(robust, clusters=15), awkward=True),
    Study("Known matrix, 100 clusters of 20", partial(misclassified, kind="matrix")),
    Study("15% checked, 100 clusters of 20", partial(misclassified, kind="checked")),
    Study("300 validation counts, 100 clusters of 20", partial(misclassified, kind="counts")),
    Study(
        "15% checked, one-step errors, 400 rows",
        partial(misclassified, kind="adjacent", clusters=20, terms=""),
    ),
    Study(
        "Rates from the link alone, 2,000 rows",
        partial(misclassified, kind="nothing", terms=""),
        awkward=True,
    ),
    Study("Stereotype, 200 rows", partial(stereotype, rows=200)),
    Study("Stereotype, 2,000 rows", partial(stereotype, rows=2000)),
]
