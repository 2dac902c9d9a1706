"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

_INPUT, _RUN = "Input", "Running"

Dataset = Annotated[
    str | None,
    Option(
        help="credit, credit-dense, income, recidivism, german, pokec-n, cora, ogbn-arxiv, or synthetic.",
        rich_help_panel=_INPUT,
    ),
]
Root = Annotated[
    Path | None, Option(help="Where data sets are kept. Else $FASTFAIR_DATA, else the cache.", rich_help_panel=_INPUT)
]
DropGroup = Annotated[
    bool, Option("--drop-group", help="Hide the group's column from the model.", rich_help_panel=_INPUT)
]

Seed = Annotated[int, Option(min=0, help="The first seed.", rich_help_panel=_RUN)]
Seeds = Annotated[int, Option(min=1, help="How many seeds to average over.", rich_help_panel=_RUN)]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1, or auto for the GPU if there is one.", rich_help_panel=_RUN)]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.", rich_help_panel=_RUN)]
Out = Annotated[Path | None, Option(help="A folder to keep the results in.", rich_help_panel=_RUN)]
