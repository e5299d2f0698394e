"""A report in GitHub's Markdown, short enough for a comment on a pull request."""

import html
import re
from collections.abc import Iterator, Sequence

from neonsmith.reports import tables, terminal
from neonsmith.reports.contents import Report
from neonsmith.reports.terminal import Table

# Punctuation that opens markup or a link. An underscore inside a word does neither.
_MARKUP = re.compile(r"[\\`*\[\]|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield "# neonsmith report"
    if report.cases:
        yield from (f"## Cases: {tables.tally(report.cases)}", _table(tables.cases(report.cases)))
    if report.entries:
        yield from ("## Latency", _table(tables.runs(report)))
    yield from (f"Note: {_text(note)}" for note in terminal.notes(report.runs))
    yield from map(_text, tables.verdicts(report))
    for entry in report.entries:
        if entry.run.workloads:
            caveats = "".join(f", {word}" for word in terminal.caveats(entry.run))
            yield f"## Run {entry.number}: {_text(terminal.title(entry.run))}{caveats}"
            yield from _folded("Time per layer", tables.layers(entry.run))
            if entry.comparison:
                yield from _folded("Layers before and after", tables.changes(entry.run, entry.comparison))


def _folded(summary: str, table: Table) -> tuple[str, ...]:
    return f"<details><summary>{summary}</summary>", _table(table), "</details>"


def _table(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    rule = ["--:" if heading in table.right else "---" for heading in table.headings]
    return "\n".join([line(table.headings), f"|{'|'.join(rule)}|", *map(line, table.rows)])


def _text(text: str) -> str:
    """Spell text on one line, so that no character has a meaning of its own."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.splitlines()))
    return _MARKUP.sub(r"\\\g<0>", html.escape(printable, quote=False))
