import numpy as np
import pytest

import mismeasure as mm
from tests.discriminant.samples import groups, wilks


def proxies(seed):
    """Noisy sums enter first, and leave once their parts are in."""
    frame, random = groups((40, 40, 40), p=6, seed=seed), np.random.default_rng(seed)
    for at in range(3):
        mixture = frame[["x0", "x1", "x2"]] @ random.standard_normal(3)
        frame[f"m{at}"] = mixture + 0.25 * random.standard_normal(120)
    return frame


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_every_step_is_the_best_by_determinants(direction):
    actions = []
    for seed in range(12):
        frame = proxies(seed)
        fit = mm.discriminant("g ~ .", frame, select=direction)
        inside = set(fit.candidates if direction == "backward" else ())
        for step in fit.steps.itertuples():
            pool = inside if step.action == "remove" else set(fit.candidates) - inside
            after = {name: wilks(frame, list(inside ^ {name})) for name in pool}
            assert step.variable == min(after, key=after.get)
            assert step.wilks == pytest.approx(after[step.variable])
            inside ^= {step.variable}
            actions.append(step.action)
        assert inside == set(fit.selected)
    assert "remove" in actions


def test_tolerance_protects_the_variables_inside_too():
    frame = groups((50, 50), p=12, seed=3)
    frame["sum"] = 9 * frame["x0"] + frame["x1"] + frame["x2"] / 2
    for tolerance in [0.001, 0.05, 0.5, 0.8]:
        select = mm.Stepwise("forward", p_enter=1, tolerance=tolerance)
        chosen = mm.discriminant("g ~ .", frame, select=select).selected

        def least_tolerance(names):
            within = frame[names] - frame.groupby("g")[names].transform("mean")
            return 1 / np.linalg.inv(within.corr()).diagonal().max()

        assert least_tolerance(chosen) > tolerance
        for name in frame.columns.drop([*chosen, "g"]):
            assert abs(least_tolerance([*chosen, name])) <= tolerance


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_forced_variables_stay_and_size_is_capped(direction):
    select = mm.Stepwise(direction, max_variables=2, force=["X4"])
    selected = mm.discriminant("g ~ .", groups(shift=2), select=select).selected
    assert (selected[0], len(selected)) == ("x4", 2)


@pytest.mark.parametrize("select", ["sas", "spss", "forward"])
def test_far_more_variables_than_rows(select):
    frame = groups((12, 12), p=2500, shift=0)
    frame["x1234"] += 6 * (frame["g"] == "a")
    fit = mm.discriminant("g ~ .", frame, select=select)
    assert fit.selected[0] == "x1234"
    assert len(fit.selected) <= 22
    assert fit.error().rate < 0.2


@pytest.mark.parametrize("direction", ["both", "backward"])
def test_groups_a_billion_deviations_apart_do_not_disturb_the_other_steps(direction):
    frame = groups()
    near, far = (
        mm.discriminant(
            "g ~ .", frame.assign(x4=frame["x4"] + gap * (frame["g"] == "a")), select=direction
        )
        for gap in (1e5, 1e9)
    )
    assert near.selected == far.selected
    assert near.steps["F"].iloc[-1] == pytest.approx(far.steps["F"].iloc[-1], rel=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"p_enter": 0.2},
        {"f_enter": 2, "f_remove": 3},
        {"f_enter": -1},
        {"p_enter": 0},
        {"direction": "up"},
        {"tolerance": 0},
        {"max_variables": 1, "force": ["a", "b"]},
        {"max_variables": 2.5},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(mm.InputError):
        mm.Stepwise(**settings)
