"""Against R's survey, ordinal and sandwich."""

import pytest

import mismeasure as mm
from tests import reference


def fitted(case, **changes):
    model = case["model"]
    options = dict(model.get("options", {}))
    if "survey" in model:
        options["survey"] = mm.Survey(**model["survey"])
    if "error" in model:
        options["error"] = mm.Misclassified(**model["error"])
    formula = [model["formula"]] if "formula" in model else []
    data = reference.frame("sampling", case["data"])
    return getattr(mm, model["fit"])(*formula, data, **options | changes)


@pytest.mark.parametrize("case", reference.cases("sampling"))
def test_estimates_errors_df_and_limits(case):
    fit, values = fitted(case), case["values"]
    table = fit.tidy()

    def found(column, names):
        return table.loc[list(names), column].to_dict()

    assert found("estimate", values["estimate"]) == pytest.approx(values["estimate"], abs=2e-3)
    errors = values["std_error"]
    assert found("std_error", errors) == pytest.approx(errors, rel=case["se_rtol"])
    if df := values.get("df"):
        df = df if isinstance(df, dict) else dict.fromkeys(errors, df)
        assert found("df", df) == pytest.approx(df, rel=1e-4)
    for name, limits in values.get("limits", {}).items():
        assert table.loc[name, ["lower", "upper"]].tolist() == pytest.approx(limits, rel=2e-3)
    if wald := values.get("wald_chi_square"):
        tests = mm.stepwise(fit, "backward").candidates.set_index("term")
        assert tests.loc[[wald["term"]], "statistic"].iloc[0] == pytest.approx(
            wald["statistic"], 1e-3
        )
    if plain := values.get("cr1_std_error"):
        survey = mm.Survey(cluster=case["model"]["options"]["cluster"])
        assert fitted(case, cluster=None, survey=survey).std_errors.to_dict() == pytest.approx(
            plain, 2e-3
        )
