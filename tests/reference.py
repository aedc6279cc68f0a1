"""Reference values from other software. Their data is licensed apart, so it lives elsewhere."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

DEFAULT = Path(__file__).parents[2] / "shared" / "reference"
ROOT = Path(os.environ.get("MISMEASURE_REFERENCE", DEFAULT))


def cases(family, keep=lambda case: True):
    """The cases of a family as test parameters: none, and so a skip, without the folder."""
    path = ROOT / family / "expected.json"
    found = json.loads(path.read_text()) if path.exists() else []
    return [pytest.param(case, id=case["name"]) for case in found if keep(case)]


def case(family, name):
    return next(
        c for c in json.loads(path(family, "expected.json").read_text()) if c["name"] == name
    )


def path(family, name):
    if not (ROOT / family / name).exists():
        pytest.skip("the reference data is not here")
    return ROOT / family / name


def frame(family, name):
    return pd.read_csv(path(family, name))
