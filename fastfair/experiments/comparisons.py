"""A method beside its baselines, over seeds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from fastfair.condensation import condense, evaluate
from fastfair.experiments.cells import classifier
from fastfair.experiments.presets import NAMES, preset, similarity_preset
from fastfair.metrics import Report, audit
from fastfair.similarity import Recipe
from fastfair.training.classifier import Classifier
from fastfair.training.loop import Progress

#: Makes the progress callback for a label.
Labelled = Callable[[str], Progress]


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def compare_classifier(
    method: str,
    data: Data,
    dataset: str | None,
    seeds: Sequence[int],
    shared: dict[str, Any],
    own: dict[str, Any],
    progress: Labelled,
    checkpoint: Path | None,
    top_k: int | None = None,
) -> tuple[dict[str, Report], Classifier]:
    """The reports of the plain backbone and of a method, and its first seed's model. Unset settings are presets."""
    shared, own = _given(shared), _given(own)
    plain = f"Plain {shared.get('backbone', 'gcn').upper()}"
    # The method goes first, because it is the one that can refuse the data.
    runs = {} if method == "vanilla" else {NAMES.get(method, method): (method, shared | own)}
    runs[plain] = "vanilla", shared if runs else shared | own
    models = {
        label: [classifier(name, dataset, seed=seed, **settings) for seed in seeds]
        for label, (name, settings) in runs.items()
    }
    sim, reports = Recipe().build(data), {}
    for label, (name, _) in runs.items():
        recipe = similarity_preset(name, dataset) | (_given({"top_k": top_k}) if name == method else {})
        used = Recipe(**recipe).build(data) if recipe else sim
        fitted = (model.fit(data, used, progress(f"{label}, seed {model.seed}"), checkpoint) for model in models[label])
        reports[label] = Report.average([audit(model.predict(data, used), data, sim) for model in fitted])
        reports[label].history = models[label][0].history
        reports[label].notes += [
            f"Wish not met: {why}" for model in models[label] for why in getattr(model, "unmet", ())
        ]
    return dict(reversed(reports.items())), next(iter(models.values()))[0]


def compare_condensed(
    data: Data,
    dataset: str | None,
    num_nodes: int | float,
    seeds: Sequence[int],
    settings: dict[str, Any],
    evaluation: dict[str, Any],
    whole: bool,
    progress: Labelled,
    checkpoint: Path | None,
) -> tuple[dict[str, Report], Data]:
    """The reports of the whole graph, a random subset and the condensed graph, and that graph.

    It is condensed once, with the first seed. Each seed trains a model on it, and draws its own random subset.
    """
    method, evaluation = settings["method"], preset("evaluate", dataset) | evaluation
    # What cannot be evaluated should be refused before the long part.
    evaluate(condense(data, num_nodes, epochs=0, fairness=None, structure=False), data, seeds=1, steps=1, **evaluation)
    # The presets are for graphs with edges. Without them, Cora's overfits.
    variant = f"{method}+{'adversarial' if settings['fairness'] == 'auto' else settings['fairness']}"
    chosen = preset(variant, dataset if settings["structure"] else None) | _given(settings)
    chosen["fairness"] = settings["fairness"]
    small = condense(data, num_nodes, seed=seeds[0], progress=progress(method), checkpoint=checkpoint, **chosen)
    reports = {}
    if whole:
        reports["Whole graph"] = evaluate(None, data, seeds=seeds[:1], progress=progress("whole graph"), **evaluation)
    if method != "random" and small.num_nodes <= (data.train_mask & (data.y >= 0)).sum():
        subsets = {
            seed: condense(data, num_nodes, "random", seed=seed, structure=settings["structure"]) for seed in seeds
        }
        reports["Random subset"] = Report.average(
            [
                evaluate(subset, data, seeds=[seed], progress=progress("subset"), **evaluation)
                for seed, subset in subsets.items()
            ]
        )
    variant = f"{method}+{small.settings['fairness']}"
    name = f"Condensed ({NAMES.get(variant, NAMES[method])})"
    reports[name] = evaluate(small, data, seeds=seeds, progress=progress("condensed graph"), **evaluation)
    return reports, small
