"""No array of a wrong shape, and no code out of range, gets from a file to a kernel."""

import json

import numpy as np
import pytest

import mismeasure as mm
from mismeasure.saving.document import checksum
from mismeasure.saving.values import encode


@pytest.fixture(scope="module")
def fit():
    return mm.contamination("turnover + costs ~ staff", mm.example_survey(600), by="sector")


def blocks(count, q=2, p=2):
    return {"coef": np.ones((count, q, p)), "factor": np.tile(np.eye(p), (count, 1, 1))}


NO_CLASS = {"shifts": np.zeros((0, 2)), "shared": np.zeros(1)}


@pytest.mark.parametrize(
    "changes",
    [
        {"model.pooled": blocks(0)},
        {"model.pooled": blocks(1, q=3)},
        {"model.pooled": blocks(1, p=1)},
        {"model.pooled": {"factor": np.ones((1, 2, 1))}},
        {"model.pooled": {"shared": np.zeros(1)}},
        {"model.pooled": {"shared": np.array([0, np.nan])}},
        {"model.pooled": NO_CLASS, "model.stratified": NO_CLASS},
        {"model.stratified": {"shifts": np.ones((1, 2))}},
        {"model.stratified": {"coef": np.ones(4)}},
        {"model": {"own_strata": [0, 1, 2, 3, 5]}},
        {"model": {"own_strata": [-1, 1, 2, 3, 4]}},
        {"model": {"own_strata": [0, 1, 2, 3, 4, 4]}},
        {"model": {"steps": np.zeros((1, 3))}},
        {"model.transform": {"centre": np.zeros(3)}},
        {"model.transform": {"family": "gamma"}},
        {"": {"stratum_status": np.full(5, -1)}},
        {"": {"block_errors": np.ones((5, 6))}},
        {"": {"trace": np.ones((1, 2))}},
    ],
)
def test_parts_that_disagree_are_refused(fit, changes, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    assert len(mm.load(path).model.own_strata) == 5
    document = json.loads(path.read_text())
    for place, values in changes.items():
        record = document["fit"]["state"]
        for key in filter(None, place.split(".")):
            record = record[key]
        record.update(encode(values))
    path.write_text(json.dumps(document | {"sha256": checksum(document["fit"])}))
    with pytest.raises(mm.InputError, match=r"do not agree|not allowed"):
        mm.load(path)
