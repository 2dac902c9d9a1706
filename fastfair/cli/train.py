from typing import Annotated

from typer import Option

from fastfair.cli import options
from fastfair.cli.output import progress_bars
from fastfair.cli.results import checkpoints, deliver


def guide(
    source: options.Source,
    roles: options.Roles,
    backbone: Annotated[str, Option(help="gcn, gin or jk.")] = "gcn",
    alpha: Annotated[float | None, Option(help="The weight of IF. Else the paper's, else derived from S.")] = None,
    beta: Annotated[float | None, Option(help="The weight of the GDIF loss, with the same defaults.")] = None,
    init_epochs: Annotated[int, Option(min=0, help="Epochs of the backbone's stage.")] = 1000,
    epochs: Annotated[int, Option(min=1, help="Epochs of the fairness stage, and of the plain backbone.")] = 3000,
    seed: options.Seed = 0,
    seeds: options.Seeds = 1,
    device: options.Device = "auto",
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Train GUIDE, and set it beside its plain backbone."""
    from fastfair.experiments.comparisons import compare_guide
    from fastfair.metrics.predictions import as_csv, predictions

    data = roles.load(source)
    shared = {"backbone": backbone, "epochs": epochs, "device": device}
    own = {"alpha": alpha, "beta": beta, "init_epochs": init_epochs}
    with checkpoints(out) as folder:
        with progress_bars() as progress:
            reports, model = compare_guide(
                data, source.dataset, range(seed, seed + seeds), shared, own, progress, folder
            )
        scores = as_csv(predictions(model.predict(data), data, model.class_names)) if out else ""
        files = {"model.safetensors": model, "scores.csv": scores}
        deliver(f"GUIDE on {source.name}, {data.num_nodes:,} nodes", reports, json, out, files)
