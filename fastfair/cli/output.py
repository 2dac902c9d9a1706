"""Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
import os
import threading
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from fastfair.report import Report

SECONDS_UNSEEN, _MOST_BARS, _MOST_NOTES = 2, 12, 5


class Forgiving:
    """Standard error, which may have been closed. That must not cost a run its results."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._attempt("write", text)
        return len(text)

    def flush(self) -> None:
        self._attempt("flush")

    def isatty(self) -> bool:
        return bool(self._attempt("isatty"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, name: str, *arguments: str) -> Any:
        try:
            return self._stream and getattr(self._stream, name)(*arguments)
        except (OSError, ValueError):
            # Python would try again to flush it on exit, and then report a failure.
            with suppress(OSError, ValueError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            return None


def printable(text: object) -> str:
    """Users' text, with control characters spelled out so that the terminal does not obey them."""
    reorders = ("LRE", "RLE", "LRO", "RLO", "LRI", "RLI", "FSI")
    obeyed = {
        c
        for c in set(str(text)) - {"\n"}
        if unicodedata.category(c) in ("Cc", "Cs") or unicodedata.bidirectional(c) in reorders
    }
    return str(text).translate({ord(c): repr(c)[1:-1] for c in obeyed})


@contextmanager
def working(step: str) -> Iterator[None]:
    """Shows that a step which cannot count its progress is still running, once it has taken two seconds."""
    finished, start, console = threading.Event(), time.monotonic(), Console(stderr=True)

    def show() -> None:
        if finished.wait(SECONDS_UNSEEN):
            return
        if console.is_terminal:
            with console.status(Text(printable(step))):
                finished.wait()
        while not finished.is_set():
            console.print(f"{printable(step)}: {time.monotonic() - start:.0f} s", markup=False, highlight=False)
            finished.wait(15)

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def print_json(result: dict[str, Any]) -> None:
    print(as_json(result))


def as_json(result: dict[str, Any]) -> str:
    return json.dumps(result, indent=2, allow_nan=False)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for place, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.print(Text(printable(title), style="bold"), soft_wrap=True)
    Console(width=None if console.is_terminal else 200).print(table)


def print_reports(title: str, reports: dict[str, Report]) -> None:
    from fastfair.metrics import GROUP_METRICS, METRICS
    from fastfair.metrics.metric import formatted
    from fastfair.report.cautions import merged_notes

    name, subject = list(reports.items())[-1]
    Console().print(Text(printable(title), style="bold"), soft_wrap=True)
    print(printable(subject.verdict), end="\n\n")
    if len(subject.by_group):
        names = [
            f"{group}{'' if judged else ' (too small)'}"
            for group, judged in zip(subject.by_group.index, subject.sample.judged, strict=True)
        ]
        rows = [["Tested", *(f"{size:,}" for size in subject.by_group["test_nodes"])]]
        rows += [
            [metric.label, *map(formatted, subject.by_group[key])]
            for key, metric in GROUP_METRICS.items()
            if key in subject.by_group
        ]
        header, *rows = [["", *names], *rows] if len(names) <= 6 else map(list, zip(["", *names], *rows, strict=True))
        print_table(f"{name}, by group", header, rows)
    keys = [key for key in METRICS if any(key in report.metrics for report in reports.values())]
    print_table(
        "Overall",
        ["", *reports],
        [[METRICS[key].label, *(each.describe(key) for each in reports.values())] for key in keys],
    )
    if subject.trade_off is not None:
        keys, rows = [key for key in METRICS if key in subject.trade_off], []
        for _, row in subject.trade_off.iterrows():
            asked = (
                f"C ≤ {row.max_geary_c:.3g}"
                if row.max_geary_c > 0
                else f"Δ_SP ≤ {row.max_delta_sp:.3g}" * (row.max_delta_sp > 0)
            )
            rows.append(
                [row.method, asked + ("" if row.met else ", not all met"), *(formatted(row[key]) for key in keys)]
            )
        print_table("The trade-off", ["", "Constraint", *(METRICS[key].label for key in keys)], rows)
    lines = merged_notes(reports)
    if len(lines) > _MOST_NOTES + 1:
        lines[_MOST_NOTES:] = [f"{len(lines) - _MOST_NOTES} more notes are on the page, and in --json."]
    if subject.timing:
        seconds = "Training takes {training:.2f} s, against about {training_on_whole:.1f} s on the whole graph."
        lines.insert(0, seconds.format(**subject.timing))
    if subject.positive is not None and subject.sample.decisions is not None:
        outcome = "favourable" if subject.sample.favourable else "unfavourable"
        lines.insert(0, f"The positive label is {subject.positive!r}, which is the {outcome} outcome.")
    print(printable("\n".join(lines)))


@contextmanager
def progress_bars(quiet: bool = False) -> Iterator[Callable[[str], Callable[[str, int, int], None]]]:
    """Gives a function that makes a progress callback for a label. Off a terminal, each quarter gets a line."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    console = Console(stderr=True, quiet=quiet)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False)
    tasks: dict[str, Any] = {}
    quarters: dict[str, int] = {}

    def update(name: str, done: int, total: int) -> None:
        if console.is_terminal:
            if name not in tasks:
                bars.start()
                tasks[name] = bars.add_task(name, total=total)
            # A long grid would otherwise outgrow the screen.
            bars.update(tasks[name], completed=done, visible=done < total or len(tasks) < _MOST_BARS)
        elif quarters.get(name, 0) < 4 * done // total:
            quarters[name] = 4 * done // total
            console.print(f"{name}: {done}/{total}", markup=False, highlight=False)

    try:
        yield lambda label: lambda stage, done, total: update(f"{label}, {stage}", done, total)
    finally:
        if tasks:
            bars.stop()
