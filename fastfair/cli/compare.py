from typing import Annotated

from typer import Option

from fastfair._runtime import files
from fastfair.cli import options
from fastfair.cli.output import print_json, print_table, printable, progress_bars, working

_CLASSIFIERS, _CONDENSERS = ["vanilla", "smoothing", "inform", "guide", "fair"], ["random", "cgc", "gcond", "direct"]


def compare(
    source: options.Input,
    roles: options.Roles,
    method: Annotated[
        list[str] | None,
        Option(help="A classifier, or with --num-nodes a condenser. May be repeated. The first is the baseline."),
    ] = None,
    num_nodes: Annotated[float | None, Option(help="Compare condensers, at this count or fraction of nodes.")] = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = 5,
    device: options.Device = "auto",
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Run methods side by side over seeds, with their defaults. Under torchrun the ranks share the runs."""
    with working("Starting"):
        import fastfair as ff
        from fastfair._runtime import distributed
        from fastfair.report.report import without_nan

    data, methods = (
        roles.load(source),
        [name.lower() for name in method or (_CONDENSERS if num_nodes else _CLASSIFIERS)],
    )
    budget = int(num_nodes) if num_nodes and num_nodes.is_integer() else num_nodes
    with distributed.joined(device), progress_bars() as progress:
        seed_range = range(seed, seed + seeds)
        result = ff.compare(
            methods, {source.name: data}, seed_range, num_nodes=budget, out=out, device=device, progress=progress
        )
        if distributed.rank() > 0:
            return
    title = f"{source.name}: mean ± deviation over {seeds} seeds, * where it differs from {result.baseline}"
    if out:
        with files.results_in(out) as folder:
            result.to_html(folder / "comparison.html", f"Comparison on {source.name}")
            result.to_csv(folder / "comparison.csv")
            result.to_latex(folder / "comparison.tex")
    if json:
        tables = {"table": result.table.to_dict("index"), "std": result.std.to_dict("index")}
        return print_json(
            without_nan(tables | {"differences": result.differences.to_dict("records"), "failures": result.failures})
        )
    text = result.text()
    print_table(title, ["", *text.columns], text.reset_index().to_numpy().tolist())
    for name, why in result.failures.items():
        print(printable(f"{name} failed. {why}"))
