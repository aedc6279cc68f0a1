"""Packages that are installed only on request."""

from importlib import import_module
from typing import Any

from mismeasure.data.errors import InputError

REQUIREMENT_OF = {
    "dask": '"dask[dataframe,distributed]" pyarrow',
    "pyarrow": "pyarrow",
    "pyreadstat": "pyreadstat",
    "python_calamine": "python-calamine",
    "rdata": "rdata",
    "xlsxwriter": "xlsxwriter",
}


def import_extra(module: str) -> Any:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This kind of file needs {package}: pip install {REQUIREMENT_OF[package]}"
        ) from error
