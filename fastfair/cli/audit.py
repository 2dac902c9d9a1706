from typing import Annotated

from typer import Option

from fastfair.cli import options
from fastfair.cli.results import deliver


def audit(
    source: options.Source,
    roles: options.Roles,
    scores: Annotated[str, Option(help="A column of --nodes, one for each class with commas between, or a file.")],
    kind: Annotated[str | None, Option(help="logit or probability. Needed unless the scores leave no doubt.")] = None,
    threshold: Annotated[float | None, Option(help="The score above which a node is positive. Else even odds.")] = None,
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Measure how accurate and how fair any model's scores are."""
    import fastfair as ff
    from fastfair.datasets.tables.read import read_scores
    from fastfair.datasets.tables.table import Dialect

    if source.dataset:
        data = roles.load(source)
        data.scores, data.score_kind = read_scores(
            scores, data, kind, Dialect(source.separator, source.decimal, source.encoding)
        )
    else:
        data = roles.load(source, scores=scores, kind=kind)
    report = ff.audit(data.scores, data, kind=data.score_kind, threshold=threshold)
    deliver(f"Audit of {source.name}, {data.num_nodes:,} nodes", {f"Scores ({data.score_kind})": report}, json, out)
