"""Packages that are installed only on request."""

from importlib import import_module
from typing import Any

from mismeasure.data.errors import InputError

EXTRA_OF = {
    "dask": "dask",
    "pyarrow": "parquet",
    "pyreadstat": "readstat",
    "python_calamine": "excel",
    "rdata": "rdata",
    "xlsxwriter": "excel",
}


def import_extra(module: str) -> Any:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'This kind of file needs {package}: pip install "mismeasure[{EXTRA_OF[package]}]"'
        ) from error
