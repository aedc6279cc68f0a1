"""A saved rule whose parts disagree is refused when it is opened."""

import json

import pytest

import mismeasure as mm
from mismeasure.saving.document import checksum
from tests import examples


def array(shape, values):
    return {"shape": shape, "order": "C", "values": values}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("classifier", "columns"), array([2], [0, 2])),
        (("classifier", "columns"), array([2], [0, -1])),
        (("classifier", "whiteners"), array([2, 2, 2], [1.0, 0.0, 0.0, 1.0] * 2)),
        (("classifier", "priors"), array([1], [1.0])),
        (("predictors", "places"), array([2], [-1, 0])),
        (("predictors", "places"), array([2], [-1, -2])),
        (("analysis", "covariance"), array([1, 1], [1.0])),
        (("assessed", "error", "costs"), array([1, 1], [0.0])),
        (("path", 0, "term"), -1),
    ],
)
def test_a_wrong_shape_or_code_is_refused(path, value, tmp_path):
    file = tmp_path / "fit.json"
    mm.discriminant("grade ~ y + z", examples.table(), select="forward").save(file)
    document = json.loads(file.read_text())
    part = document["fit"]["state"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    file.write_text(json.dumps(document | {"sha256": checksum(document["fit"])}))
    with pytest.raises(mm.InputError, match="not a whole saved fit"):
        mm.load(file)
