"""Fills the reference page from the package's public names and its metrics' records."""

import griffe

import fastfair as ff

MODULES = ("ops", "nn", "datasets", "experiments")


class Examples(griffe.Extension):
    """Griffe shows a section as code only under the plural heading."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def on_page_markdown(markdown: str, page: object, **_: object) -> str:
    if "<!-- generated -->" not in markdown:
        return markdown
    public = [getattr(module, name) for module in (ff, *(getattr(ff, m) for m in MODULES)) for name in module.__all__]
    lines = ["## Metrics", "", "| Name | Formula | Meaning |", "|---|---|---|"]
    for metric in ff.metrics.METRICS.values():
        cells = f"`{metric.name}`", metric.formula, metric.meaning
        lines.append("| " + " | ".join(cell.replace("|", "&#124;") for cell in cells) + " |")
    lines += [f"\n::: {item.__module__}.{item.__name__}" for item in public if callable(item)]
    return markdown.replace("<!-- generated -->", "\n".join(lines))
