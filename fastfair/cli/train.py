from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from fastfair.cli import options
from fastfair.cli.output import progress_bars
from fastfair.cli.results import checkpoints, deliver


@dataclass
class Settings:
    """What is left out comes from the data set's preset, and else from the method."""

    alpha: Annotated[float | None, Option(help="The weight of IF, or of FairGNN's covariance.")] = None
    beta: Annotated[float | None, Option(help="The weight of the GDIF loss, or of FairGNN's adversary.")] = None
    init_epochs: Annotated[int | None, Option(min=0, help="Epochs of GUIDE's first stage. Else 1000.")] = None


@dataclass
class Wishes:
    max_gdif: Annotated[float | None, Option(help="For fair: a ceiling for each pair of groups. Else 1.01.")] = None
    max_geary_c: Annotated[float | None, Option(help="For fair: a ceiling on Geary's C.")] = None
    max_auc_drop: Annotated[float | None, Option(help="For fair: the AUC to give up, beside the plain model.")] = None


@dataclass
class Run:
    backbone: Annotated[str | None, Option(help="gcn, gin or jk. Else gcn.")] = None
    epochs: Annotated[int | None, Option(min=1, help="Of both models. Else 3000, or 500 for fair.")] = None
    top_k: Annotated[int | None, Option(min=1, help="Train on each node's K most similar, not all of S.")] = None
    seed: options.Seed = 0
    seeds: options.Seeds = 1
    device: options.Device = "auto"
    json: options.Json = False
    out: options.Out = None


def guide(source: options.Source, roles: options.Roles, settings: Settings, run: Run) -> None:
    """Train GUIDE, and set it beside its plain backbone. Under torchrun the ranks share S."""
    _compare("guide", source, roles, asdict(settings), run)


def train(
    source: options.Source,
    roles: options.Roles,
    settings: Settings,
    wishes: Wishes,
    run: Run,
    method: Annotated[
        str, Option(help="fair (fastfair's own), guide, guide+no-attention, inform, pfr, fairgnn, nifty or vanilla.")
    ] = "fair",
    trade_off: Annotated[
        bool, Option("--trade-off", help="Also trace AUC against Geary's C, with GUIDE and InFoRM marked.")
    ] = False,
) -> None:
    """Train any method, and set it beside the plain backbone."""
    name = "fair" if method.lower().replace("-", "") == "fairclassifier" else method.lower()
    _compare(name, source, roles, asdict(settings) | asdict(wishes), run, trade_off)


def _compare(
    method: str, source: options.Source, roles: options.Roles, own: dict[str, Any], run: Run, trace: bool = False
) -> None:
    from fastfair._runtime import distributed
    from fastfair.experiments.comparisons import compare_classifier, given
    from fastfair.experiments.trade_off import trade_off
    from fastfair.report.predictions import as_csv, predictions

    data, seeds = roles.load(source), range(run.seed, run.seed + run.seeds)
    shared: dict[str, Any] = {"backbone": run.backbone, "epochs": run.epochs, "device": run.device}
    with distributed.joined(), checkpoints(run.out if distributed.rank() == 0 else None) as folder:
        with progress_bars(quiet=distributed.rank() > 0) as progress:
            result = compare_classifier(method, data, source.dataset, seeds, shared, own, progress, folder, run.top_k)
            if result is None:
                return
            name = list(result.reports)[-1]
            if trace:
                settings = given(shared)
                settings |= {"dataset": source.dataset, "progress": progress, "checkpoint": folder, "seed": run.seed}
                result.reports[name].trade_off = trade_off(data, max_gdif=own["max_gdif"] or 1.01, **settings)
        scores = as_csv(predictions(result.logits, data, result.model.class_names)) if run.out else ""
        files = {"model.safetensors": result.model, "scores.csv": scores}
        deliver(f"{name} on {source.name}, {data.num_nodes:,} nodes", result.reports, run.json, run.out, files)
