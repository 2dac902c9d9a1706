"""The command line. Commands import what they need when they run, so that help does not wait for torch."""

import contextlib
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperCommand

from fastfair.cli import audit, compare, condense, info, options, predict, reproduce, train
from fastfair.cli.output import Forgiving, printable


class Command(TyperCommand):
    """Its flags take no value, so help shows no type beside them."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


app = typer.Typer(
    help="Fast, exact fairness for graph neural networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    audit.audit,
    train.train,
    predict.predict,
    train.guide,
    condense.condense,
    compare.compare,
    reproduce.reproduce,
    info.info,
):
    app.command(cls=Command)(options.expanded(command))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"fastfair: note: {printable(message)}", file=sys.stderr)


def main() -> None:
    with contextlib.redirect_stderr(Forgiving(sys.stderr)), warnings.catch_warnings():
        warnings.showwarning = _show_warning
        # These concern the code of other libraries, about which a user of the command line can do nothing.
        for category in (DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        try:
            app(prog_name="fastfair")
        except (ValueError, OSError, FloatingPointError, MemoryError) as error:
            sys.exit(f"fastfair: {printable(error)}")
