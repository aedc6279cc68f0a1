"""Designs that cannot be used are refused by name, in the library and on the command line."""

import json

import numpy as np
import pytest

import mismeasure as mm
from tests.sampling.fits import DATA, FITS, KNOWN, every_fit

BAD = DATA.assign(
    negative=DATA["w"].mask(DATA.index == 7, -1),
    gap=DATA["stratum"].mask(DATA.index == 7),
    small=3,
    varying=1000 + DATA.index,
    one=1,
)


@every_fit
def test_whole_weights_are_refused_with_both_ways_out(fit):
    with pytest.raises(mm.InputError, match=r"counts='n'.*survey=mm.Survey\(weights='n'\)"):
        fit(DATA, weights="n")


@pytest.mark.parametrize("name", ["likelihood", "closed form", "ordinal", "accuracy"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "negative"}, "weight 'negative' is negative in row 7"),
        ({"counts": "negative"}, "count 'negative' is negative in row 7"),
        ({"counts": "w"}, "not a whole number.*weights="),
        ({"cluster": "one"}, "'one' has only one value"),
        ({"cluster": DATA["g"]}, "cluster is a column's name"),
        ({"counts": "copies", "cluster": "g"}, "repeats='g'.*repeats='rows'"),
        ({"counts": "n", "cluster": "g", "repeats": "g"}, "'n' varies within g"),
        ({"counts": "copies", "repeats": "g"}, "repeats cannot be 'g'"),
        ({"repeats": "g"}, "needs counts"),
        ({"survey": {"weights": "w"}}, "takes mm.Survey"),
        ({"survey": mm.Survey(), "weights": "w"}, "inside it"),
        ({"survey": mm.Survey(strata="stratum"), "cluster": "g"}, "weights alone"),
        ({"survey": mm.Survey(weights="negative")}, "negative in row 7"),
        ({"survey": mm.Survey(strata="gap")}, "'gap' is empty in row 7"),
        ({"survey": mm.Survey(cluster="gap")}, "'gap' is empty in row 7"),
        (
            {"survey": mm.Survey(strata="stratum", cluster="g", population="small")},
            "below its sample",
        ),
        ({"survey": mm.Survey(population="varying")}, "varies within a stratum"),
        ({"survey": mm.Survey(within="region")}, "'region' must hold"),
        ({"survey": mm.Survey(strata="strata")}, "did you mean 'stratum'"),
    ],
)
def test_a_bad_design_is_named(name, options, cause):
    with pytest.raises(mm.InputError, match=cause):
        FITS[name](BAD, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "w"}, "cluster="),
        ({"survey": mm.Survey(weights="w")}, "cluster="),
        ({"counts": "copies"}, "repeats='g'"),
        ({"counts": "copies", "repeats": "g"}, "outermost"),
    ],
)
def test_so_it_is_with_random_effects(options, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.ordinal("grade ~ z + (1 | g) + (1 | school)", DATA, **options)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"weights": "w", "replicates": ["a", "b"]}, "need a scale"),
        ({"weights": "w", "replicates": ["a"], "scale": 1}, "two or more"),
        ({"weights": "w", "replicates": ["a", "b"], "scale": 1, "strata": "s"}, "take the place"),
        ({"scale": 1}, "belongs to replicate weights"),
        ({"strata": 3}, "strata is a column's name"),
    ],
)
def test_a_survey_checks_its_parts(parts, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.Survey(**parts)


def test_rows_without_a_count_or_a_cluster_are_counted():
    data = BAD.assign(n=BAD["n"].mask(BAD.index < 3, 0).mask(BAD.index == 4))
    fit = mm.prevalence(data, KNOWN, counts="n", cluster="gap")
    assert fit.row_count.left_out == {"missing gap": 1, "missing n": 1, "with count 0": 3}


RATES = ["--sensitivity", 0.85, "--specificity", 0.9]
COMMANDS = {
    "regressor": ["regress", "choice ~ label + z", "--error", "label", *RATES],
    "closed form": ["regress", "y ~ label", "--error", "label", "--instrument", "v"],
    "ordinal": ["ordinal", "grade ~ z + I(2 * z) + v", "--scale", "v"],
    "stereotype": ["ordinal", "grade ~ z + label", "--stereotype"],
    "prevalence": ["prevalence", "--error", "label", "--by", "region", *RATES],
    "accuracy": ["accuracy", "--label", "label", "--truth", "checked"],
}
OPTIONS = {
    "--counts copies --repeats g --cluster g --weights w": {
        "counts": "copies",
        "repeats": "g",
        "cluster": "g",
        "weights": "w",
    },
    "--survey weights=w,strata=stratum,cluster=g": {
        "survey": mm.Survey(weights="w", strata="stratum", cluster="g")
    },
    "--survey weights=w,replicates=n,copies,scale=0.5": {
        "survey": mm.Survey(weights="w", replicates=["n", "copies"], scale=0.5)
    },
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    DATA.to_csv(path := tmp_path_factory.mktemp("sampling") / "data.csv", index=False)
    return path


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize("options", OPTIONS)
def test_the_command_line_mirrors_the_library(run, path, name, options):
    command, *arguments = COMMANDS[name]
    done = run(command, path, *arguments, *options.split(), "--json")
    errors = [row["std_error"] for row in json.loads(done.out)["params"].values()]
    np.testing.assert_allclose(
        np.array(errors, float), FITS[name](DATA, **OPTIONS[options]).std_errors, 1e-5
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--weights n", "--counts"),
        ("--survey w", "as weights=w"),
        ("--survey wieghts=w", "did you mean 'weights'"),
        ("--survey weights=w,replicates=n,g,scale=x", "takes numbers"),
    ],
)
def test_the_command_line_names_a_slip(run, path, options, cause):
    done = run("ordinal", path, "grade ~ z", *options.split())
    assert (done.status, cause in done.err) == (2, True)
