"""Prints a command's results, and keeps them in --out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastfair._runtime import files
from fastfair.cli.output import as_json, print_reports

if TYPE_CHECKING:
    from fastfair.report import Report


@contextlib.contextmanager
def checkpoints(out: Path | None) -> Iterator[Path | None]:
    """A folder for checkpoints. Those that this run writes go once it has succeeded."""
    if out is None:
        yield None
        return
    from fastfair.training.checkpoint import removed_on_success

    files.check_writable(out)
    with removed_on_success(out / "checkpoints") as folder:
        yield folder


def deliver(
    title: str, reports: dict[str, Report], json: bool, out: Path | None, artifacts: dict[str, Any] | None = None
) -> None:
    """The last report is the subject. `artifacts` maps a name to text, or to a model or graph."""
    import fastfair as ff

    *others, (name, subject) = reports.items()
    result = as_json({"name": name, **subject.to_dict(), "baselines": {key: other.to_dict() for key, other in others}})
    # Files come first, so that a closed pipe loses nothing.
    if out:
        files.check_writable(out)
        with files.results_in(out) as folder:
            subject.to_html(folder / "report.html", dict(others), name, title)
            for file, content in {"report.json": result, **(artifacts or {})}.items():
                if isinstance(content, str):
                    (folder / file).write_text(content, encoding="utf-8", newline="")
                else:
                    ff.save(content, folder / file)
    print(result) if json else print_reports(title, reports)
