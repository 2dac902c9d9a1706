from typing import Annotated, Any

from typer import Option

from fastfair.cli import options
from fastfair.cli.output import progress_bars
from fastfair.cli.results import checkpoints, deliver


def condense(
    source: options.Source,
    roles: options.Roles,
    num_nodes: Annotated[
        float | None, Option(help="A count, or a fraction of all nodes. Else the paper's, else 1% within 20 to 100.")
    ] = None,
    method: Annotated[str, Option(help="gcond, doscond, direct (fastfair's own) or random.")] = "gcond",
    fairness: Annotated[
        str, Option(help="auto, none, parity, adversarial (GCARe); for direct, outcomes or accuracy.")
    ] = "auto",
    fairness_weight: Annotated[float | None, Option(help="GCARe's λ. Else the preset's, else 1.")] = None,
    epochs: Annotated[int | None, Option(min=0, help="Else the preset's, else the method's default.")] = None,
    structure: Annotated[bool, Option(help="Whether the condensed graph has edges.")] = True,
    model: Annotated[str, Option(help="Evaluate with gcn, sage, sgc, mlp, appnp or cheby.")] = "gcn",
    whole: Annotated[bool, Option(help="Also train on the whole graph, once, for comparison.")] = True,
    seed: options.Seed = 0,
    seeds: options.Seeds = 3,
    device: options.Device = "auto",
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Condense a graph to a few nodes, and set it beside the whole graph and a random subset."""
    from fastfair.experiments.comparisons import compare_condensed
    from fastfair.experiments.presets import usual_budget

    data = roles.load(source)
    budget = (
        usual_budget(source.dataset, data)
        if num_nodes is None
        else int(num_nodes)
        if num_nodes.is_integer()
        else num_nodes
    )
    settings: dict[str, Any] = {
        "method": method,
        "fairness": None if fairness == "none" else fairness,
        "structure": structure,
    }
    settings |= {"fairness_weight": fairness_weight, "epochs": epochs, "device": device}
    evaluation, seed_range = {"model": model, "device": device}, range(seed, seed + seeds)
    with checkpoints(out) as folder:
        with progress_bars() as progress:
            reports, small = compare_condensed(
                data, source.dataset, budget, seed_range, settings, evaluation, whole, progress, folder
            )
        title = f"{source.name}, condensed from {data.num_nodes:,} to {small.num_nodes:,} nodes"
        deliver(title, reports, json, out, {"graph.safetensors": small})
