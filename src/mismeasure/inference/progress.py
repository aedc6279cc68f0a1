"""A progress bar for long work, shown only to someone at a terminal."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE_SECONDS = 1.0


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    remaining = iter(items)
    deadline = monotonic() + PATIENCE_SECONDS
    for done, item in enumerate(remaining, 1):
        yield item
        if monotonic() > deadline and sys.stderr.isatty():
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                yield from bar.track(remaining, total, done, description=escape(description))
