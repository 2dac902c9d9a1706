from typing import Annotated, Any

from typer import Option

from fastfair.cli import options
from fastfair.cli.output import progress_bars, working
from fastfair.cli.results import GRAPH, REPORT, check_out, checkpoints, deliver


def condense(
    source: options.Input,
    roles: options.Roles,
    num_nodes: Annotated[
        float | None, Option(help="A count, or a fraction of all nodes. Else the paper's, else 1% within 20 to 100.")
    ] = None,
    method: Annotated[str, Option(help="direct (fastfair's own), gcond, doscond, cgc or random.")] = "gcond",
    fairness: Annotated[
        str, Option(help="auto, none, parity, adversarial (GCARe); for direct, outcomes or accuracy.")
    ] = "auto",
    fairness_weight: Annotated[float | None, Option(help="GCARe's λ. Else the preset's, else 1.")] = None,
    epochs: Annotated[int | None, Option(min=0, help="Else the preset's, else the method's default.")] = None,
    structure: Annotated[bool, Option(help="Whether the condensed graph has edges.")] = True,
    model: Annotated[str, Option(help="Evaluate with gcn, sage, gat, sgc, mlp, appnp or cheby.")] = "gcn",
    whole: Annotated[bool, Option(help="Also train on the whole graph, once, for comparison.")] = True,
    seed: options.Seed = 0,
    seeds: options.Seeds = 3,
    device: options.Device = "auto",
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Condense a graph to a few nodes, and set it beside the whole graph and a random subset."""
    with working("Starting"):
        import fastfair as ff

    outdated, data = check_out(out, [*REPORT, *GRAPH], [source.nodes, source.edges]), roles.load(source)
    seed_range = range(seed, seed + seeds)
    budget = (
        ff.experiments.usual_budget(source.dataset, data)
        if num_nodes is None
        else int(num_nodes)
        if num_nodes.is_integer()
        else num_nodes
    )
    evaluation: dict[str, Any] = ff.experiments.preset("evaluate", source.dataset) | {"model": model, "device": device}
    # The presets are for graphs with edges. Without them, Cora's overfits.
    variant = f"{method}+{'adversarial' if fairness == 'auto' else fairness}"
    settings: dict[str, Any] = ff.experiments.preset(variant, source.dataset if structure else None)
    settings |= {name: x for name, x in {"fairness_weight": fairness_weight, "epochs": epochs}.items() if x is not None}
    shared: dict[str, Any] = {"structure": structure, "device": device}
    # What cannot be evaluated should be refused before the long part.
    with working("Checking the input"):
        ff.evaluate(
            ff.condense(data, len(data.y[data.train_mask].unique()), "random", **shared),
            data,
            seeds=1,
            steps=1,
            **evaluation,
        )
    with checkpoints(out) as folder:
        with progress_bars() as progress:
            chosen = None if fairness == "none" else fairness
            small = ff.condense(
                data,
                budget,
                method,
                chosen,
                seed=seed,
                progress=progress(method),
                checkpoint=folder,
                **settings | shared,
            )

            def evaluated(graph: Any, label: str, seeds: Any) -> Any:
                return ff.evaluate(graph, data, seeds=seeds, progress=progress(label), **evaluation)

            reports = {"Whole graph": evaluated(None, "whole graph", [seed])} if whole else {}
            if method != "random" and small.num_nodes <= (data.train_mask & (data.y >= 0)).sum():
                subsets = [
                    evaluated(ff.condense(data, budget, "random", seed=each, **shared), "subset", [each])
                    for each in seed_range
                ]
                reports["Random subset"] = ff.Report.average(subsets)
            name = ff.experiments.title_of(f"{method}+{small.settings['fairness']}" if method != "direct" else method)
            reports[f"Condensed ({name})"] = report = evaluated(small, "condensed graph", seed_range)
        settings = {name: value for name, value in small.settings.items() if name not in ("distances", "notes")}
        report.provenance = {"model": settings, "rows": {"all": len(data.x)}, "inputs": getattr(data, "inputs", [])}
        title = f"{source.name}, condensed from {len(data.x):,} to {small.num_nodes:,} nodes"
        deliver(title, reports, json, out, outdated, {"graph.safetensors": small})
