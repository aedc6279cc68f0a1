import numpy as np
import pandas as pd
import pytest

import mismeasure as mm


def test_a_word_in_a_row_that_is_left_out_does_not_hide_the_order_of_numbers(tmp_path):
    random = np.random.default_rng(1)
    clean = pd.DataFrame({"x": random.normal(size=90), "grade": random.choice([2, 9, 10], 90)})
    path = tmp_path / "grades.csv"
    path.write_text(clean.to_csv(index=False).replace("\n", "\n,points\n", 1))
    expected = mm.ordinal("grade ~ x", clean)
    assert mm.ordinal("grade ~ x", path).params["x"] == pytest.approx(expected.params["x"])
