"""The command line. Commands import what they need when they run, so that help does not wait for torch."""

import sys

import typer

from fastfair.cli import audit, condense, info, options, predict, reproduce, train
from fastfair.cli.output import printable

app = typer.Typer(
    help="Fast, exact fairness for graph neural networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    train.guide,
    train.train,
    condense.condense,
    audit.audit,
    predict.predict,
    reproduce.reproduce,
    info.info,
):
    app.command()(options.expanded(command))


def main() -> None:
    try:
        app(prog_name="fastfair")
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        sys.exit(f"fastfair: {printable(error)}")
