"""The same answers from partitions, on a real cluster of two worker processes."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_allclose

import mismeasure as mm
from mismeasure.inference.resampling import replicate

FORMULA = "turnover + costs + investment ~ staff"


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def firms():
    return mm.example_survey(12_000)


def same_frames(lazy, local):
    frame = lazy.compute(scheduler="sync")
    assert frame.index.equals(local.index)
    numbers = local.select_dtypes("float").columns
    assert_allclose(frame[numbers], local[numbers], rtol=1e-5, atol=1e-12)
    return frame


@pytest.mark.parametrize(
    ("formula", "options", "request_"),
    [
        (FORMULA, {}, {"weights": "weight", "budget": 300}),
        (FORMULA + " + sector", {}, {"by": "sector", "rule": "expected", "ids": "firm"}),
        (
            FORMULA,
            {"by": "sector", "unit_errors": [[1000] * 3]},
            {"by": "sector", "weights": "weight"},
        ),
    ],
)
def test_a_dask_frame_gives_the_answers_of_a_pandas_frame(firms, formula, options, request_):
    # Sorted, so that no partition holds every sector.
    frame = firms.sort_values("sector", ignore_index=True)
    frame.loc[::900, "staff"] = np.nan
    local = mm.contamination(formula, frame, **options)
    with dask.config.set(scheduler="sync"):
        fit = mm.contamination(formula, dd.from_pandas(frame, npartitions=3), **options)
        review, expected = fit.review(**request_), local.review(**request_)
        pd.testing.assert_frame_equal(fit.tidy(), local.tidy(), rtol=1e-6)
        assert (fit.n_outliers, fit.findings) == (local.n_outliers, local.findings)
        assert (
            same_frames(fit.predict(), local.predict())["pattern"] == local.predict()["pattern"]
        ).all()
        assert review.rows.equals(expected.rows)
        pd.testing.assert_frame_equal(review.remaining, expected.remaining, rtol=1e-5)
        table = same_frames(review.table, expected.table)
    ranks = table["rank"].dropna()
    assert review.n_selected + 1000 <= len(ranks) < len(frame)
    assert ranks.tolist() == expected.table["rank"][ranks.index].tolist()
    assert table["reason"].tolist() == expected.table["reason"].tolist()
    assert review.plot("records").axes


def test_a_parquet_folder_survives_the_loss_of_a_worker(client, firms, tmp_path):
    for number, rows in enumerate(np.array_split(firms.index, 4)):
        firms.loc[rows].to_parquet(tmp_path / f"part{number}.parquet", index=False)
    local = mm.contamination(FORMULA, firms)
    fuse, calls = tmp_path / "fuse", tmp_path / "calls"
    fuse.touch()

    def dies_once(part):
        with calls.open("a") as log:
            log.write("x")
        if calls.stat().st_size > 14 and fuse.exists():
            fuse.unlink(missing_ok=True)
            os._exit(1)
        return part

    with client.as_current(), dask.config.set(scheduler=client):
        frame = dd.read_parquet(tmp_path)
        fit = mm.contamination(FORMULA, frame.map_partitions(dies_once, meta=frame.head(0)))
        assert not fuse.exists()
        assert_allclose(fit.params, local.params, rtol=1e-6)
        assert fit.review(data=tmp_path).rows.equals(local.review().rows)


def test_resampling_on_a_cluster_depends_only_on_the_seed(client):
    def draw(random):
        return random.normal()

    with client.as_current(), parallel_config(backend="dask", client=client):
        spread_out = replicate(draw, 90, 7, "")
    assert spread_out == replicate(draw, 90, 7, "")


def test_what_partitions_cannot_do_is_named(firms, tmp_path):
    frame = dd.from_pandas(firms, npartitions=2)
    with pytest.raises(mm.InputError, match="needs all rows at once"):
        mm.contamination("turnover ~ poly(staff, 2)", frame)
    with pytest.raises(mm.InputError, match="negative in row 9000"):
        mm.contamination(
            FORMULA, frame.assign(costs=frame["costs"].mask(frame["firm"] == "F09001", -1))
        )
    with pytest.raises(mm.InputError, match="Parquet files"):
        mm.contamination(FORMULA, tmp_path)


@pytest.mark.parametrize(
    ("formula", "by", "request_"),
    [
        (FORMULA, None, {"weights": "weight", "ids": "firm"}),
        (FORMULA, "sector", {"threshold": 0.02, "domains": ["sector", ("sector", "weight")]}),
        (FORMULA + " + sector", None, {"by": "sector", "budget": 50}),
    ],
)
def test_editing_gives_the_same_list_by_partition(formula, by, request_):
    frame = mm.example_survey(25_000).sort_values("sector", ignore_index=True)
    frame.loc[::700, "staff"] = 0
    local = mm.editing(formula, frame, by=by)
    with dask.config.set(scheduler="sync"):
        fit = mm.editing(formula, dd.from_pandas(frame, npartitions=4), by=by)
        review, expected = fit.review(**request_), local.review(**request_)
        assert (fit.nobs, fit.findings) == (local.nobs, local.findings)
        same_frames(fit.predict(), local.predict())
        same_frames(review.table, expected.table)
    assert review.rows.equals(expected.rows)
    assert review.cutoff == pytest.approx(expected.cutoff)
    pd.testing.assert_frame_equal(review.remaining, expected.remaining, rtol=1e-6)
    assert "Selective editing" in str(review)
    with pytest.raises(mm.InputError, match="partitioned data cannot take checks"):
        review.update(frame[:3])
