"""The command line: arguments in, a library call, a result out."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from mismeasure import __version__
from mismeasure.data.errors import InputError, printable

COMMANDS = (
    "edit",
    "regress",
    "prevalence",
    "accuracy",
    "counts",
    "ordinal",
    "discriminant",
    "plan",
    "compare",
    "predict",
)
OUT_OF_MEMORY, BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141


def run() -> NoReturn:
    """The whole process. Sweeping the libraries' objects for cycles would take a fifth of it."""
    gc.set_threshold(500_000)
    # Arrow's own allocator keeps freed memory for a next file, which never comes.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe or locale that cannot encode a label should not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    app = App(
        name="mismeasure",
        help="Statistics for data that is measured or classified wrongly.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    arguments = sys.argv[1:] if arguments is None else arguments
    # Only the list of commands needs them all.
    for order, name in enumerate([c for c in COMMANDS if c in arguments[:1]] or COMMANDS):
        app.command(getattr(import_module(f"mismeasure.cli.commands.{name}"), name), sort_key=order)
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        print(f"mismeasure: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("mismeasure: This job needs more memory than is free.", file=sys.stderr)
        return OUT_OF_MEMORY
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as head, has left. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    return 0
