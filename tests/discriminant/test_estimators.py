import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import mismeasure as mm
from tests.discriminant.samples import groups


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize(
    "estimator",
    [
        mm.DiscriminantClassifier(),
        mm.DiscriminantClassifier("quadratic"),
        mm.DiscriminantClassifier(select=mm.Stepwise()),
        mm.StepwiseSelector(),
    ],
    ids=repr,
)
def test_conformance(estimator):
    assert "failed" not in {check["status"] for check in check_estimator(estimator)}


def test_they_agree_with_the_formula_interface():
    frame, select = groups(p=12), mm.Stepwise(force=["x7"])
    X, y = frame.drop(columns="g"), frame["g"]
    fit = mm.discriminant("g ~ .", frame, priors="equal", select=select)
    classifier = mm.DiscriminantClassifier(priors="equal", select=select).fit(X, y)
    assert_allclose(classifier.predict_proba(X), fit.predict().iloc[:, 1:])
    selector = mm.StepwiseSelector(select).fit(X, y)
    assert set(selector.get_feature_names_out()) == set(fit.selected)
    pipeline = make_pipeline(selector, mm.DiscriminantClassifier(priors="equal"))
    assert (1 - cross_val_score(pipeline, X, y, cv=LeaveOneOut())).sum() == fit.error().errors
