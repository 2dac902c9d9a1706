"""Prints a command's results, and keeps them in --out."""

from __future__ import annotations

import contextlib
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastfair._runtime import files
from fastfair.cli.output import as_json, print_reports, working

if TYPE_CHECKING:
    from fastfair.report import Report

REPORT, MODEL, GRAPH = ("report.html", "report.json"), ("model.safetensors", "scores.csv"), ("graph.safetensors",)


def check_out(out: Path | None, written: Collection[str], inputs: Iterable[Any]) -> list[str]:
    """Refuses at once a folder in which an input would be replaced. Returns the results that this run outdates."""
    if out is None:
        return []
    files.check_writable(out)
    given = [Path(path).expanduser() for path in inputs if path and Path(path).expanduser().exists()]
    read = [
        name for name in (*REPORT, *MODEL, *GRAPH) if (out / name).exists() and any(map((out / name).samefile, given))
    ]
    for name in set(read) & set(written):
        raise ValueError(f"{out / name} is an input, which the results would replace. Choose another --out.")
    # A run that reads an earlier one's results goes with them.
    return [*MODEL, *GRAPH] if not read and (out / "report.json").exists() else []


@contextlib.contextmanager
def checkpoints(out: Path | None) -> Iterator[Path | None]:
    """A folder for checkpoints. Those that this run writes go once it has succeeded."""
    from fastfair.training.checkpoint import removed_on_success

    with contextlib.nullcontext() if out is None else removed_on_success(out / "checkpoints") as folder:
        yield folder


def deliver(
    title: str,
    reports: dict[str, Report],
    json: bool,
    out: Path | None,
    outdated: Collection[str],
    artifacts: dict[str, Any] | None = None,
    individuals: bool = True,
) -> None:
    """The last report is the subject. `artifacts` maps a name to text, or to a model or graph."""
    import fastfair as ff

    *others, (name, subject) = reports.items()
    subject.provenance = {
        "version": ff.__version__,
        "command": shlex.join(["fastfair", *sys.argv[1:]]),
    } | subject.provenance
    result = as_json({"name": name, **subject.to_dict(), "baselines": {key: other.to_dict() for key, other in others}})
    # Files come first, so that a closed pipe loses nothing.
    if out:
        with working("Writing the results"), files.results_in(out, outdated) as folder:
            subject.to_html(folder / "report.html", dict(others), name, title, individuals)
            for file, content in {"report.json": result, **(artifacts or {})}.items():
                if isinstance(content, str):
                    (folder / file).write_text(content, encoding="utf-8", newline="")
                else:
                    ff.save(content, folder / file)
    print(result) if json else print_reports(title, reports)
