"""Results go to standard output; logs and progress bars go to standard error."""

import logging
import sys

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_STYLES = {logging.WARNING: "yellow", logging.ERROR: "red"}


def printable(text: object) -> str:
    """Users' file names may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = _STYLES.get(record.levelno)
        prefix = f"{record.levelname.lower()}: " if style else ""
        _console.print(prefix + printable(record.getMessage()), style=style)


def progress_bars() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
        # Lines for the same terminal must go above the bars; those for a pipe must stay in it.
        redirect_stdout=sys.stdout.isatty(),
    )
