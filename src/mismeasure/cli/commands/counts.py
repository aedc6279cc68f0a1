"""`mismeasure counts`."""

from typing import Annotated

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import numbers
from mismeasure.cli.options.output import FitOutput
from mismeasure.data.errors import InputError

_Numbers = Annotated[list[str], Parameter(consume_multiple=True)]


def counts(
    *, validation: _Numbers, main: _Numbers, exposure: _Numbers, output: FitOutput = FitOutput()
) -> None:
    """Rates of two kinds of event that are sometimes taken for each other.

    Args:
        validation: n11,n12,n21,n22, where nij counts events of true class i with label j.
        main: m1,m2: the events with each label in a separate sample that was not checked.
        exposure: That of the validation sample and that of the main sample, as in 2,20.
    """
    output.check()
    given = {"--validation": validation, "--main": main, "--exposure": exposure}
    checked, labelled, sizes = (numbers(name, ",".join(parts)) for name, parts in given.items())
    if len(checked) != 4:
        raise InputError("--validation takes four counts: n11,n12,n21,n22.")
    output.emit(mm.count_rates([checked[:2], checked[2:]], labelled, sizes))
