import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fastfair._runtime import files
from fastfair.cli import options
from fastfair.cli.output import print_json, printable


def predict(
    source: options.Source,
    model: Annotated[Path, Option(help="A saved model, or the --out folder that holds it.")],
    device: options.Device = "auto",
    json: options.Json = False,
    out: Annotated[Path | None, Option(help="A folder for scores.csv. Else it is printed.")] = None,
) -> None:
    """Score each node of new data with a saved model."""
    import fastfair as ff
    from fastfair.report.predictions import as_csv, predictions

    fitted = ff.load(model / "model.safetensors" if model.is_dir() else model, device=device)
    if not hasattr(fitted, "predict"):
        raise ValueError(f"{model} holds a graph, not a model")
    data = source.load(like=fitted)
    table = predictions(fitted.predict(data), data, fitted.class_names)
    for note in getattr(data, "notes", []):
        print(printable(note), file=sys.stderr)
    if out:
        files.check_writable(out)
        with files.results_in(out) as folder:
            (folder / "scores.csv").write_text(as_csv(table), encoding="utf-8", newline="")
    if json:
        print_json({"classes": fitted.class_names, "scores": table.to_dict("records")})
    elif not out:
        print(printable(as_csv(table)), end="")
