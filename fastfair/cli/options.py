"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fastfair.cli.output import working

_DATA_SETS = "credit, credit-dense, income, recidivism, german, pokec-n, cora, ogbn-arxiv or synthetic."


def _input(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Input", **more)


def _running(text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Running", **more)


Root = Annotated[Path | None, _input("Where data sets are kept. Else $FASTFAIR_DATA, else the cache.")]


@dataclass
class Input:
    """Where a graph comes from."""

    dataset: Annotated[str | None, _input(_DATA_SETS)] = None
    root: Root = None
    nodes: Annotated[Path | None, _input("Your table: CSV, TSV, Parquet or Excel, or - for standard input.")] = None
    edges: Annotated[Path | None, _input("Two columns of nodes and an optional weight. Else nearest neighbours.")] = (
        None
    )
    id: Annotated[str | None, _input("The column of node names. Else nodes are rows, from 0.")] = None
    drop_group: Annotated[
        bool | None,
        _input(
            "Whether the group's column is a feature. It is only in the named data sets.", "--drop-group/--keep-group"
        ),
    ] = None
    columns: Annotated[str | None, _input("Names for a table with no header, with commas between.")] = None
    sheet: Annotated[str | None, _input("The sheet of a workbook.")] = None
    separator: Annotated[str | None, _input("The separator of columns, if it is not detected.")] = None
    decimal: Annotated[str | None, _input("The decimal mark, . or , where numbers like 1,234 leave it open.")] = None
    encoding: Annotated[str | None, _input("Such as cp1252 or utf-16. Else utf-8.")] = None

    def load(self, **table_options: Any) -> Any:
        """Also sets `dataset` to its canonical name."""
        from fastfair import datasets

        if (self.dataset is None) == (self.nodes is None):
            raise ValueError("give either --dataset NAME or --nodes FILE")
        options = {key: value for key, value in (asdict(self) | table_options).items() if value is not None}
        if self.dataset is None:
            with working(f"Reading {self.name}"):
                return datasets.read_fields(**{key: value for key, value in options.items() if key != "root"})
        for key in options.keys() - {"dataset", "root", "drop_group", "like", "separator", "decimal", "encoding"}:
            raise ValueError(f"--{key.replace('_', '-')} is for your own --nodes, not for --dataset")
        self.dataset = datasets.canonical_name(self.dataset)
        with working(f"Loading {self.dataset}"):
            return datasets.load(self.dataset, self.root, bool(self.drop_group))

    def load_with_scores(
        self, roles: "Roles", scores: str | None, kind: str | None, needs_label: bool, **more: Any
    ) -> Any:
        if not self.dataset or scores is None:
            return roles.load(self, needs_label, scores=scores, kind=kind, **more)
        from fastfair import datasets

        data = roles.load(self, **more)
        data.scores, data.score_kind, data.inputs = datasets.read_scores(
            scores, data, kind, self.separator, self.decimal, self.encoding
        )
        return data

    @property
    def name(self) -> str:
        return self.dataset or (self.nodes.name if self.nodes else "")


@dataclass
class Roles:
    """What the columns of a user's table are for."""

    label: Annotated[str | None, _input("The column to predict. An empty cell is unlabelled.")] = None
    positive: Annotated[str | None, _input("The label of the positive class.")] = None
    unlabelled: Annotated[list[str] | None, _input("A label that means none, such as -1. May be repeated.")] = None
    group: Annotated[list[str] | None, _input("A column, COLUMN:CUT,CUT or degree. Repeat it for intersections.")] = (
        None
    )
    split: Annotated[str | None, _input("A column of train, val and test. Else the split is drawn.")] = None
    split_seed: Annotated[int | None, _input("The seed of a drawn split. Else 0.", min=0)] = None
    ignore: Annotated[list[str] | None, _input("A column that is not a feature. May be repeated.")] = None
    text: Annotated[list[str] | None, _input("A column of codes that only look like numbers. May be repeated.")] = None
    neighbours: Annotated[int | None, _input("How many to link when there is no --edges. Else 10.", min=1)] = None

    def load(self, source: Input, needs_label: bool = True, **more: Any) -> Any:
        if source.nodes and "like" not in more and not (self.group and (self.label or not needs_label)):
            raise ValueError(f"--nodes needs {'--label COLUMN and ' * needs_label}--group COLUMN")
        return source.load(**asdict(self), **more)


CLASSIFIERS = (
    "fair (fastfair's own), guide, guide+no-attention, graphgini, inform, smoothing, pfr, fairgb, fairgnn, nifty or "
    "vanilla."
)
Scores = Annotated[str | None, _input("Your own model's scores, to make fair: a column of --nodes, or a file.")]
Kind = Annotated[str | None, _input("logit or probability. Needed unless the scores leave no doubt.")]
Seed = Annotated[int, _running("The first seed.", min=0)]
Seeds = Annotated[int, _running("How many seeds to average over.", min=1)]
Device = Annotated[str, _running("cpu, cuda, cuda:1, or auto for the GPU if there is one.")]
Json = Annotated[bool, _running("Print one JSON object instead of tables.", "--json")]
Individuals = Annotated[bool, _running("Whether the page names the worst treated nodes.")]
Out = Annotated[Path | None, _running("A folder for the results. An interrupted run resumes from it.")]


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of a command's dataclass parameters as options of its own."""
    bundles: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            bundles[name] = parameter.annotation
        parameters += inspect.signature(bundles[name]).parameters.values() if name in bundles else [parameter]

    @wraps(command)
    def run(**options: Any) -> None:
        for name, bundle in bundles.items():
            options[name] = bundle(**{field: options.pop(field) for field in inspect.signature(bundle).parameters})
        command(**options)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
