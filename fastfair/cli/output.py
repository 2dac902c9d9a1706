"""Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from fastfair.report import Report

_MOST_BARS = 12


def printable(text: object) -> str:
    """Users' text, with control characters spelled out so that the terminal does not obey them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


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
    from fastfair.report.report import GROUP_METRICS, METRICS, format_metric, merged_notes

    keys = [key for key in METRICS if any(key in report.metrics for report in reports.values())]
    rows = [[METRICS[key][0], *(report.describe(key) for report in reports.values())] for key in keys]
    print_table(title, ["", *reports], rows)
    name, subject = list(reports.items())[-1]
    columns = [key for key in GROUP_METRICS if key in subject.by_group]
    rows = [
        [group, f"{row.test_nodes:,.0f}", *(format_metric(key, row[key]) for key in columns)]
        for group, row in subject.by_group.iterrows()
    ]
    print_table(f"{name}, by group", ["", "Tested", *(GROUP_METRICS[key][0] for key in columns)], rows)
    if subject.trade_off is not None:
        keys, rows = [key for key in METRICS if key in subject.trade_off], []
        for _, row in subject.trade_off.iterrows():
            wish = f"C ≤ {row.max_geary_c:.3g}{'' if row.met else ', not met'}" if row.max_geary_c > 0 else ""
            rows.append([row.method, wish, *(format_metric(key, row[key]) for key in keys)])
        print_table("The trade-off", ["", "Wish", *(METRICS[key][0] for key in keys)], rows)
    lines = merged_notes(reports)
    if subject.timing:
        seconds = "Training takes {training:.2f} s, against about {training_on_whole:.1f} s on the whole graph."
        lines.insert(0, seconds.format(**subject.timing))
    if subject.positive is not None:
        lines.insert(0, f"The favourable label is {subject.positive!r}.")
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
