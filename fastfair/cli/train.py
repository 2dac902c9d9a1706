from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from fastfair.cli import options
from fastfair.cli.output import progress_bars, working
from fastfair.cli.results import MODEL, REPORT, check_out, checkpoints, deliver


@dataclass
class Weights:
    """What is left out comes from the data set's preset, and else from the method."""

    alpha: Annotated[float | None, Option(help="The weight of IF, or of FairGNN's covariance.")] = None
    beta: Annotated[float | None, Option(help="The weight of the GDIF loss, or of FairGNN's adversary.")] = None
    init_epochs: Annotated[int | None, Option(min=0, help="The most epochs of GUIDE's first stage. Else 1000.")] = None


def _constraint(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Constraints, for the method fair")


@dataclass
class Constraints:
    max_gdif: Annotated[float | None, _constraint("A ceiling for each pair of groups. Else 1.01.")] = None
    max_geary_c: Annotated[float | None, _constraint("A ceiling on Geary's C. 1 lifts it.")] = None
    max_delta_sp: Annotated[float | None, _constraint("A ceiling on Δ_SP. Else the plain model's. 1 lifts it.")] = None
    max_delta_eo: Annotated[float | None, _constraint("Likewise for Δ_EO.")] = None
    max_auc_drop: Annotated[float | None, _constraint("The AUC to give up, beside the plain model.")] = None
    positive_rate: Annotated[float | None, _constraint("The share to decide positive. Else that of the labels.")] = None
    use_group: Annotated[bool | None, _constraint("Read each node's group when predicting.", "--use-group")] = None


@dataclass
class Run:
    backbone: Annotated[str | None, Option(help="gcn, sage, gat, gin, jk or mlp. Else gcn.")] = None
    epochs: Annotated[int | None, Option(min=1, help="The most in a stage. Else 3000, or 200 for fair.")] = None
    top_k: Annotated[int | None, Option(min=1, help="Train on each node's K most similar, not all of S.")] = None
    seed: options.Seed = 0
    seeds: options.Seeds = 1
    device: options.Device = "auto"
    individuals: options.Individuals = True
    json: options.Json = False
    out: options.Out = None


def guide(source: options.Input, roles: options.Roles, weights: Weights, run: Run) -> None:
    """Train GUIDE, and set it beside its plain backbone. Under torchrun the ranks share S."""
    _train("guide", source, roles, asdict(weights), run)


def train(
    source: options.Input,
    roles: options.Roles,
    weights: Weights,
    constraints: Constraints,
    run: Run,
    method: Annotated[str, Option(help=options.CLASSIFIERS)] = "fair",
    scores: options.Scores = None,
    kind: options.Kind = None,
    trade_off: Annotated[bool, Option("--trade-off", help="Also trace what each kind of fairness costs.")] = False,
) -> None:
    """Train a fair model, and set it beside a plain one."""
    name = "fair" if method.lower().replace("-", "") == "fairclassifier" else method.lower()
    if scores is not None and name != "fair":
        raise ValueError(f"--scores is for the method fair, not for {name}")
    _train(name, source, roles, asdict(weights) | asdict(constraints), run, trade_off, scores, kind)


def _train(
    method: str,
    source: options.Input,
    roles: options.Roles,
    own: dict[str, Any],
    run: Run,
    trace: bool = False,
    scores: str | None = None,
    kind: str | None = None,
) -> None:
    with working("Starting"):
        import fastfair as ff
        from fastfair._runtime import distributed
        from fastfair.report.predictions import as_csv, given_logits, predictions

    outdated = check_out(run.out, [*REPORT, *MODEL], [source.nodes, source.edges, scores])
    if source.nodes and not roles.split:
        # With scores and no split, every row would be a test row.
        roles.split_seed = roles.split_seed or 0
    data = source.load_with_scores(roles, scores, kind, needs_label=True)
    shared: dict[str, Any] = {"backbone": run.backbone, "epochs": run.epochs, "device": run.device}
    given, title, seeds = given_logits(data), ff.experiments.title_of(method), range(run.seed, run.seed + run.seeds)
    models = [ff.experiments.classifier(method, source.dataset, shared | own | {"seed": seed}) for seed in seeds]
    with distributed.joined(run.device), checkpoints(run.out if distributed.rank() == 0 else None) as folder:
        sharded, first = method == "guide" and distributed.ranks() > 1, distributed.rank() == 0
        if not first and not sharded:
            return
        graph = data.edge_index, len(data.x), data.edge_weight
        recipe: dict[str, Any] = ff.experiments.similarity_preset(method, source.dataset) | (
            {"top_k": run.top_k} if run.top_k else {}
        )
        with working("Preparing S"):
            whole = ff.Similarity.from_graph(*graph)
            sim = ff.Similarity.from_graph(*graph, **recipe, sharded=sharded) if recipe or sharded else whole
            _check_testable(data)
        with progress_bars(quiet=not first) as progress:
            # The method goes first, because it is the one that can refuse the data.
            for model in models:
                model.fit(data, sim, progress(f"{title}, seed {model.seed}"), folder, **given)
            logits = {title: [model.predict(data, sim, **given) for model in models]}
            if not first:
                return
            if method == "fair":
                logits = {"Plain model": [model.predict_plain(data, sim, **given) for model in models]} | logits
            elif method != "vanilla":
                label = f"Plain {'MLP' if models[0].by_row else models[0].backbone.upper()}"
                plain = (
                    ff.experiments.classifier("vanilla", source.dataset, shared | {"seed": seed}) for seed in seeds
                )
                fitted = [model.fit(data, whole, progress(f"{label}, seed {model.seed}"), folder) for model in plain]
                logits = {label: [model.predict(data) for model in fitted]} | logits
            costs = None
            if trace:
                settings: dict[str, Any] = (
                    shared | given | {"dataset": source.dataset, "progress": progress, "checkpoint": folder}
                )
                costs = ff.trade_off(data, whole, max_gdif=own["max_gdif"] or 1.01, seed=run.seed, **settings)
        with working("Measuring"):
            reports = {
                name: ff.Report.average([ff.audit(z, data, whole) for z in each]) for name, each in logits.items()
            }
        report, model = reports[title], models[0]
        report.history, report.trade_off, report.provenance["model"] = model.history, costs, model.settings()
        report.notes[:0] = dict.fromkeys(why for each in models for why in getattr(each, "unmet", ()))
        artifacts = {
            "model.safetensors": model,
            "scores.csv": as_csv(predictions(model, logits[title][0], data)) if run.out else "",
        }
        deliver(
            f"{title} on {source.name}, {len(data.x):,} nodes",
            reports,
            run.json,
            run.out,
            outdated,
            artifacts,
            run.individuals,
        )


def _check_testable(data: Any) -> None:
    """What the audit would refuse must not wait for the end of training."""
    if not (data.test_mask & (data.y >= 0)).any():
        raise ValueError("no labelled node is in the test split, so there would be nothing to report")
