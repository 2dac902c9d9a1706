from typing import Annotated

from typer import Option

from fastfair import _files
from fastfair.cli import options
from fastfair.cli.output import as_json, print_json, print_reports, progress_bars


def guide(
    dataset: Annotated[str, options.Dataset.__metadata__[0]],
    root: options.Root = None,
    drop_group: options.DropGroup = False,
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
    import fastfair as ff
    from fastfair.datasets.catalog import canonical_name

    name = canonical_name(dataset)
    shared = {"backbone": backbone, "epochs": epochs, "device": device}
    given = {key: value for key, value in {"alpha": alpha, "beta": beta}.items() if value is not None}
    methods = {
        f"Plain {backbone.upper()}": (ff.Vanilla, shared | ff.experiments.preset("vanilla", name)),
        "GUIDE": (ff.GUIDE, shared | ff.experiments.preset("guide", name) | given | {"init_epochs": init_epochs}),
    }
    models = {
        label: [method(seed=seed + n, **settings) for n in range(seeds)]
        for label, (method, settings) in methods.items()
    }
    if out:
        _files.check_writable(out)
    data = ff.datasets.load(name, root, drop_group)
    sim = ff.Similarity.from_graph(data.edge_index, data.num_nodes)
    reports = {}
    with progress_bars() as progress:
        for label, runs in models.items():
            fitted = (model.fit(data, sim, progress(f"{label}, seed {model.seed}")) for model in runs)
            reports[label] = ff.Report.average([ff.audit(model.predict(data, sim), data, sim) for model in fitted])
    plain, fair = reports.values()
    result = {"dataset": name, **fair.to_dict(), "plain": plain.to_dict()}
    if out:
        with _files.results_in(out, ("report.json",)) as folder:
            (folder / "report.json").write_text(as_json(result))
    print_json(result) if json else print_reports(f"{name}: {data.num_nodes:,} nodes", reports)
