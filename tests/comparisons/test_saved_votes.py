"""A saved fit whose codes lie out of range is refused when it is opened."""

import json

import pytest

import mismeasure as mm
from mismeasure.saving.document import checksum
from tests import examples


@pytest.mark.parametrize(
    ("key", "code"), [("given", 2), ("vote", -2), ("basis", -1), ("basis", 5), ("clusters", 0)]
)
def test_a_code_out_of_range_is_refused(key, code, tmp_path):
    labels = {"item 0": "a", "item 1": "a", "item 8": "b", "item 9": "b"}
    triples = examples.table()[["central", "left", "right"]]
    file = tmp_path / "fit.json"
    mm.comparisons(triples, clusters=2, labels=labels).save(file)
    document = json.loads(file.read_text())
    state = document["fit"]["state"]
    (state | state["votes"])[key]["values"][0] = code
    file.write_text(json.dumps(document | {"sha256": checksum(document["fit"])}))
    with pytest.raises(mm.InputError, match=f"{key} holds a value that is not allowed"):
        mm.load(file)
