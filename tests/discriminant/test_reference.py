"""Values from MASS, R's manova and cancor, and formulas checked by Monte Carlo."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mismeasure as mm
from tests import reference


def fitted(case):
    model, frame = case["model"], reference.frame("discriminant", case["data"])
    terms = "." if model["columns"] == "all others" else " + ".join(model["columns"])
    select = dict(model.get("selection", {}))
    direction = select.pop("method", "").replace("stepwise", "both")
    return mm.discriminant(
        f"{model['group']} ~ {terms}",
        frame,
        rule=model.get("rule", "linear"),
        priors=model.get("priors", "proportional"),
        costs=model.get("costs"),
        select=mm.Stepwise(direction, **select) if direction else None,
        levels=model["levels"],
    )


def bootstrap(fit, model):
    counts = reference.frame("discriminant", model["bootstrap_counts"])
    plain, plus = (fit.error(method, resamples=counts) for method in ("632", "632+"))
    return {
        "loo_bootstrap": plus.out_of_bag,
        "no_information": plus.no_information,
        "e632": plain.rate,
        "e632plus": plus.rate,
    }


def box(test):
    return {
        "M": test.m,
        "chi2": test.chi_square.statistic,
        "df": test.chi_square.df,
        "p": test.chi_square.pvalue,
        "F": test.f.statistic,
        "df2": test.f.df[1],
    }


def quantities(fit, model):
    rows = np.arange(fit.nobs)
    return {
        "univariate_F": lambda: fit.univariate["F"],
        "univariate_wilks": lambda: fit.univariate["wilks"],
        "wilks": lambda: fit.wilks,
        "rao_F": lambda: fit.wilks_test.statistic,
        "rao_df": lambda: fit.wilks_test.df,
        "rao_p": lambda: fit.wilks_test.pvalue,
        "eigenvalues": lambda: fit.eigenvalues,
        "canonical_correlations": lambda: fit.canonical["correlation"],
        "bartlett_chi2": lambda: fit.canonical["chi_square"],
        "raw_coefficients": lambda: fit.params.drop("Intercept").T,
        "constants": lambda: fit.params.loc["Intercept"],
        "standardized_coefficients": lambda: fit.standardised.T,
        "structure": lambda: fit.structure.T,
        "centroids": lambda: fit.centroids.T,
        "D2": lambda: fit.distances["D2"].item(),
        "T2": lambda: fit.distances["T2"].item(),
        "D2_unbiased": lambda: fit.distances["D2_unbiased"].item(),
        "fisher_coefficients": lambda: fit.fisher,
        "cutoff": lambda: fit.cutoff,
        "box": lambda: box(fit.box_m),
        "posterior_first_3_rows": lambda: fit.predict().iloc[:3, 1:],
        "apparent_confusion": lambda: fit.error("apparent").confusion,
        "apparent_errors": lambda: fit.error("apparent").errors,
        "loo_posterior_first_3_rows": lambda: fit.error("loo").predictions().iloc[:3, 1:],
        "loo_confusion": lambda: fit.error("loo").confusion,
        "loo_errors": lambda: fit.error("loo").errors,
        "loo_errors_selection_outside": lambda: fit.error("loo", reselect=False).errors,
        "kfold_errors": lambda: fit.error("kfold", folds=rows % model["folds"]).errors,
        "holdout_confusion": lambda: (
            fit.error("holdout", test=(rows + 1) % model["holdout_every"] == 0).confusion
        ),
        "bootstrap": lambda: bootstrap(fit, model),
        "bolstered": lambda: {
            "sigma": fit.error("bolstered").widths,
            "error": fit.error("bolstered").rate,
            "semi": fit.error("bolstered", semi=True).rate,
        },
        "selected": lambda: fit.selected,
        "steps": lambda: [
            step | {"df": [step["df1"], step["df2"]], "p": step["pvalue"]}
            for step in fit.steps.to_dict("records")
        ],
    }


def compare(ours, theirs, tolerance, name):
    if isinstance(theirs, dict):
        for key in theirs:
            compare(ours[key], theirs[key], tolerance, f"{name}.{key}")
    elif isinstance(theirs, list) and isinstance(theirs[0], dict | str):
        for mine, other in zip(ours, theirs, strict=True):
            compare(mine, other, tolerance, name)
    elif isinstance(theirs, str):
        assert ours == theirs
    else:
        relative, absolute = tolerance.get("relative", 0), tolerance["absolute"]
        assert_allclose(ours, theirs, relative, absolute, err_msg=name)


@pytest.mark.parametrize("case", reference.cases("discriminant"))
def test_discriminant(case):
    ours = quantities(fitted(case), case["model"])
    for name, expected in case["values"].items():
        compare(ours[name](), expected, case["tolerance"], name)


def task(name):
    return reference.cases("bayes-error", lambda case: case["model"]["task"] == name)


@pytest.mark.parametrize("case", task("estimate"))
def test_bayes_error(case):
    model = case["model"]
    result = mm.bayes_error(
        (model["rule"]["a"], model["rule"]["b"]),
        reference.frame("bayes-error", case["data"]),
        model["group"],
        columns=model["columns"],
        levels=model["levels"],
        covariance=model.get("Sigma", model["covariance"]),
        class_probability=model.get("alpha0", model.get("class_probability_beta")),
        nu=model.get("nu"),
        prior_means=model.get("m"),
        prior_df=model.get("kappa"),
        prior_scale=model.get("S"),
    )
    ours = {
        "estimate": result.rate,
        "class_estimates": result.group_rates,
        "class_variances": result.class_covariance.diagonal(),
        "class_covariance": result.class_covariance[0, 1],
        "rms": result.rms_given_prior,
        "shrinkage": result.shrinkage,
        "nu": result.nu,
    }
    compare(ours, case["values"], case["tolerance"], case["name"])
    if result.prior == "empirical":
        assert result.rms > result.rms_given_prior
    else:
        assert result.rms == pytest.approx(result.rms_given_prior)


@pytest.mark.parametrize("case", task("moments"))
def test_moments(case):
    data, values, draws = case["data"], case["values"], 200_000
    setting = [data.get(key) for key in ("p", "n", "nu", "prior_means", "true_means", "alpha0")]
    for method in set(values) - {"monte_carlo_se"}:
        result = mm.error_moments(*setting, method, draws=draws)
        for name, expected in values[method].items():
            allowed = case["tolerance"][method]
            if method == "monte_carlo":
                allowed = 4 * values["monte_carlo_se"][name] * np.sqrt(1 + 2_000_000 / draws)
            ours = name.replace("_est", "_estimate").replace("dev_var", "deviation_variance")
            assert getattr(result, ours) == pytest.approx(expected, abs=allowed), (method, name)


@pytest.mark.parametrize("case", task("sample_size"))
@pytest.mark.parametrize("method", ["exact", "raudys"])
def test_sample_size(case, method):
    conditional, data = case["model"]["conditional"], case["data"]
    ours = [
        [mm.sample_size(p, rms, 1, conditional, method).n for p in data["p"]]
        for rms in data["rms_bound"]
    ]
    assert ours == case["values"][method]
