"""What the user should know about a fit of `mm.editing`, in plain sentences."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.methods.editing.core.transform import EditingTransform
from mismeasure.methods.editing.kinds.fitting import SMALLEST_STRATUM
from mismeasure.methods.editing.kinds.model import EditingModel
from mismeasure.methods.editing.kinds.sample import RowCensus


def about_the_model(model: EditingModel) -> Iterator[Finding]:
    transform = model.transform
    if names := list(compress(transform.responses, map(any, model.zeros.are_common))):
        yield Finding(
            "common_zeros",
            f"Zeros are common in {listing(map(quoted, names))}, so a false one hardly stands out "
            "there. If 0 can mean no answer, empty those cells, or finish with an audit.",
        )
    if pooled := np.flatnonzero(model.block_of_stratum[:-1] == 0).tolist():
        strata = listing((quoted(transform.strata[code]) for code in pooled), len(pooled))
        count = counted(len(pooled), "stratum", "strata")
        yield Finding(
            "pooled_strata",
            f"The fit of all rows together stands in for {count} "
            f"({strata}), for want of {SMALLEST_STRATUM} usable rows. Merge such strata with "
            "similar ones if they are unlike the rest.",
        )


def about_the_census(census: RowCensus, transform: EditingTransform) -> Iterator[Finding]:
    if census.unknown.count:
        yield Finding(
            "unknown_covariates",
            f"A covariate is missing, or too small to have a logarithm, in "
            f"{counted(census.unknown.count, 'row')}. These are judged by what else they hold, "
            "with a wider margin.",
            str(census.unknown),
        )
    if transform.by and census.by_stratum[-1]:
        yield Finding(
            "missing_stratum",
            f"The fit of all rows together stands in for {counted(census.by_stratum[-1], 'row')} "
            f"whose {listing(map(quoted, transform.by))} is missing.",
        )
