"""What every result has, and what every fitted model has."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.io.output import AnyPath
from mismeasure.data.records import NOT_SAVED, Key
from mismeasure.inference.intervals import wald_interval
from mismeasure.inference.optimise import Convergence
from mismeasure.results.calls import input_path, written_call
from mismeasure.saving.document import write_fit

_MAKETABLES_COLUMNS = {
    "estimate": "b",
    "std_error": "se",
    "statistic": "t",
    "pvalue": "p",
    "lower": "ci95l",
    "upper": "ci95u",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    kind: ClassVar[str | None] = None  # the word by which a saved fit names it

    findings: tuple[Finding, ...] = ()
    call: str = ""  # the library call that reproduces it
    source: Path | None = field(default=None, metadata=NOT_SAVED)  # never to be written over

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, ready for JSON. NaN and infinity become None."""
        findings = [{"code": f.code, "message": str(f)} for f in self.findings]
        return dict(plain(self._content()), findings=findings)

    def save(self, path: AnyPath) -> None:
        """Write the fit as JSON for `mm.load`, without any rows of its data."""
        if self.kind is None:
            raise InputError("Only a fitted model can be saved; use report or to_dict for this.")
        write_fit(self._for_saving(), path, self.source)

    def _for_saving(self) -> Self:
        """The result with whatever its summary would compute from the rows put into fields."""
        return self

    def _content(self) -> dict[str, Any]:
        """What `to_dict` holds besides the findings; frames, arrays and dataclasses are fine."""
        return {}

    def _inputs(self) -> list[str]:
        """The columns that `predict` reads, by which the header of a file is found."""
        return []

    def _predictions(self, dataset: Dataset) -> pd.DataFrame:
        """What `mismeasure predict` writes for each row."""
        if not hasattr(self, "predict"):
            raise InputError("This kind of fit makes no predictions for rows.")
        return pd.DataFrame(self.predict(dataset))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """Named estimates with their covariance."""

    names: tuple[str, ...]
    estimates: Floats
    covariance: Floats
    nobs: float
    row_count: Annotated[RowCount, Key("rows")]
    loglik: float = np.nan
    n_parameters: int = 0
    convergence: Convergence = field(default_factory=lambda: Convergence("converged"))
    undetermined: tuple[str, ...] = ()

    @property
    def params(self) -> "pd.Series[float]":
        return pd.Series(self.estimates, index=list(self.names), name="estimate", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariance, list(self.names), list(self.names), copy=True)

    @property
    def std_errors(self) -> "pd.Series[float]":
        return pd.Series(np.sqrt(self._variances()), index=list(self.names), name="std_error")

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.nobs) - 2 * self.loglik)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        lower, upper = self._interval(level)
        return pd.DataFrame({"lower": lower, "upper": upper}, index=list(self.names))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each parameter: estimate, std_error, statistic, pvalue, lower, upper."""
        table = pd.concat([self.params, self.std_errors], axis=1)
        is_tested = np.array(self._tested_against_zero(), bool)
        statistic = (table["estimate"] / table["std_error"]).where(is_tested)
        table = table.assign(statistic=statistic, pvalue=2 * ndtr(-np.abs(statistic)))
        return pd.concat([table, self.conf_int(level)], axis=1).rename_axis("term")

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self.tidy().rename(columns=_MAKETABLES_COLUMNS)

    @property
    def __maketables_depvar__(self) -> str:
        return self._outcome()

    def __maketables_stat__(self, key: str) -> float | None:
        value = {"N": self.nobs, "ll": self.loglik, "aic": self.aic, "bic": self.bic}.get(key)
        return None if value is None or np.isnan(value) else value

    def _outcome(self) -> str:
        """The name of what is modelled, to head a column of estimates."""
        return "estimate"

    def _is_consistent(self) -> bool:
        """Whether the parts of a loaded fit agree."""
        size = len(self.names)
        return self.estimates.shape == (size,) and self.covariance.shape == (size, size)

    def _variances(self) -> Floats:
        return self.covariance.diagonal()

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        """The method's default limits. Wald's, unless it knows better."""
        return wald_interval(self.estimates, np.sqrt(self._variances()), level)

    def _tested_against_zero(self) -> list[bool]:
        """False for a parameter, such as a variance, for which Wald's test of 0 is invalid."""
        return [True] * len(self.names)

    def _content(self) -> dict[str, Any]:
        return {
            "nobs": self.nobs,
            "rows": self.row_count,
            "loglik": self.loglik,
            "aic": self.aic,
            "bic": self.bic,
            "params": self.tidy(),
            "undetermined": self.undetermined,
            "convergence": self.convergence,
        }


Sample = TypeVar("Sample")


def require_rows(sample: Sample | None) -> Sample:
    """The rows that a fit was made from, which a loaded fit no longer has."""
    if sample is None:
        raise InputError("A saved fit holds none of its data; pass data, or fit the model again.")
    return sample


def plain(value: Any) -> Any:
    """Any result's content as lists, dicts, text and finite numbers. A frame goes row by row."""
    if isinstance(value, pd.DataFrame):
        value = dict(zip(value.index, value.to_dict("records"), strict=True))
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    elif isinstance(value, Result):
        return value.to_dict()
    elif is_dataclass(value):
        value = {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


Arguments = ParamSpec("Arguments")
AnyResult = TypeVar("AnyResult", bound=Result)


def recorded(function: Callable[Arguments, AnyResult]) -> Callable[Arguments, AnyResult]:
    """Make a public function note its call and its input file on the result."""
    signature = inspect.signature(function)

    @wraps(function)
    def record(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AnyResult:
        result = function(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        call = written_call(function.__name__, bound)
        return replace(result, call=call, source=input_path(bound.arguments) or result.source)

    return record
