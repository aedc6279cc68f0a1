from dataclasses import dataclass

import pytest
from hypothesis import settings

from mismeasure.cli import main
from mismeasure.inference.compiled import FirstUseNotice

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Which test compiles first is a matter of chance.
FirstUseNotice.said = True


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return run
