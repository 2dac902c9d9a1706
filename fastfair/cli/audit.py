from typing import Annotated, Any

from typer import BadParameter, Exit, Option

from fastfair.cli import options
from fastfair.cli.output import working
from fastfair.cli.results import REPORT, check_out, deliver

#: The exit status when a requirement fails.
UNMET = 3


def audit(
    source: options.Input,
    roles: options.Roles,
    scores: Annotated[str, Option(help="A column of --nodes, several with commas between, or a file.")],
    kind: Annotated[
        str | None,
        Option(help="logit, probability, rank, decision, value or embedding. Needed unless the scores leave no doubt."),
    ] = None,
    threshold: Annotated[float | None, Option(help="The score above which a node is positive. Else even odds.")] = None,
    higher_is: Annotated[str, Option(help="better, or worse for a risk score.")] = "better",
    reference: Annotated[str | None, Option(help="The group that the others are compared with.")] = None,
    weight: Annotated[str | None, Option(help="A column of sample weights.")] = None,
    require: Annotated[
        list[str] | None, Option(help="Such as 'impact_ratio>=0.8'. If one fails, the status is 3. May be repeated.")
    ] = None,
    individuals: options.Individuals = True,
    json: options.Json = False,
    out: options.Out = None,
) -> None:
    """Measure how accurate and how fair any model's output is."""
    with working("Starting"):
        import fastfair as ff
        from fastfair.report import Requirement

    try:
        for text in require or ():
            Requirement.parse(text)
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--require") from None
    outdated = check_out(out, REPORT, [source.nodes, source.edges, scores])
    data = source.load_with_scores(roles, scores, kind, needs_label=False, weight=weight)
    with working("Measuring"):
        more: dict[str, Any] = {
            "higher_is": higher_is,
            "reference": reference,
            "sample_weight": getattr(data, "sample_weight", None),
        }
        report = ff.audit(data.scores, data, kind=data.score_kind, threshold=threshold, require=require or (), **more)
    title = f"Audit of {source.name}, {len(data.scores):,} nodes"
    deliver(title, {f"Scores ({data.score_kind})": report}, json, out, outdated, individuals=individuals)
    if not report.verdict.passed:
        raise Exit(UNMET)
