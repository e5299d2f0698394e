"""Printing. Names come from models and boards, so nothing printed is read as markup or as a terminal's commands."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    """Print a result, on standard output."""
    print(_harmless(text), flush=True)


def note(text: str) -> None:
    """Print what is not a result, on standard error."""
    print(_harmless(text), file=sys.stderr, flush=True)


def complain(error: Exception, board: str = "") -> None:
    """Print an error. Where a command works on several boards, `board` says whose it is."""
    text = "\n".join(line for line in str(error).splitlines() if line.strip())
    note(f"error: {board}: {text.removeprefix(f'On {board}: ')}" if board else f"error: {text}")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> None:
    """Print a table, with the columns named in `right` aligned to the right. Only a terminal's width folds it."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, justify="right" if name in right else "left", overflow="fold") for name in headings)
    drawn = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        drawn.add_row(*(_harmless(str(cell)) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1 << 16)
    with console.capture() as captured:
        console.print(drawn)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n", flush=True)


def _harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
