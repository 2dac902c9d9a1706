import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fastfair._runtime import files
from fastfair.cli import options
from fastfair.cli.output import print_json, printable, working
from fastfair.cli.results import check_out


def predict(
    source: options.Input,
    model: Annotated[Path, Option(help="A saved model, or the --out folder that holds it.")],
    scores: options.Scores = None,
    kind: options.Kind = None,
    device: options.Device = "auto",
    json: options.Json = False,
    out: Annotated[Path | None, Option(help="A folder for scores.csv. Else it is printed.")] = None,
) -> None:
    """Score each node of new data with a saved model."""
    with working("Starting"):
        import fastfair as ff
        from fastfair.report.predictions import as_csv, given_logits, predictions

    check_out(out, ["scores.csv"], [source.nodes, source.edges, scores])
    fitted = ff.load(model / "model.safetensors" if model.is_dir() else model, device=device)
    if not hasattr(fitted, "predict"):
        raise ValueError(f"{model} holds a graph, not a model")
    if scores is not None and not isinstance(fitted, ff.FairClassifier):
        raise ValueError("--scores is for a model that was trained with --scores")
    roles = options.Roles(
        group=fitted.encoding.get("group") if getattr(fitted, "use_group", False) and fitted.encoding else None
    )
    data = source.load_with_scores(roles, scores, kind, needs_label=False, like=fitted)
    with working("Predicting"):
        table = predictions(fitted, fitted.predict(data, **given_logits(data)), data)
    for note in getattr(data, "notes", []):
        print(printable(note), file=sys.stderr)
    if out:
        with files.results_in(out) as folder:
            (folder / "scores.csv").write_text(as_csv(table), encoding="utf-8", newline="")
    if json:
        print_json({"classes": fitted.class_names, "scores": table.to_dict("records")})
    elif not out:
        print(printable(as_csv(table)) if sys.stdout.isatty() else as_csv(table), end="")
