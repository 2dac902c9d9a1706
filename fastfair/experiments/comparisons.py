"""A method beside its baselines, over seeds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor
from torch_geometric.data import Data

from fastfair._runtime import distributed
from fastfair.condensation import condense, evaluate
from fastfair.experiments.cells import classifier
from fastfair.experiments.presets import NAMES, preset, similarity_preset
from fastfair.methods.classifier import Classifier
from fastfair.report import Report, audit
from fastfair.similarity import Recipe, Similarity
from fastfair.training.loop import Progress

#: Makes the progress callback for a label.
Labelled = Callable[[str], Progress]


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


class Comparison(NamedTuple):
    #: The plain backbone's report, and then the method's.
    reports: dict[str, Report]
    #: The method's model for the first seed, and its logits.
    model: Classifier
    logits: Tensor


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
) -> Comparison | None:
    """Unset settings are the presets'. All ranks share GUIDE's S, and only the first gets the result."""
    shared, sharded = given(shared), method == "guide" and distributed.ranks() > 1
    models = [classifier(method, dataset, seed=seed, **shared | given(own)) for seed in seeds]
    if distributed.rank() > 0 and not sharded:
        return None
    plain = f"Plain {shared.get('backbone', 'gcn').upper()}"
    label, recipe = plain if method == "vanilla" else NAMES[method], similarity_preset(method, dataset)
    whole, recipe = Recipe().build(data), recipe | given({"top_k": top_k})

    def scores(label: str, models: list[Classifier], sim: Similarity) -> list[Tensor]:
        fitted = (model.fit(data, sim, progress(f"{label}, seed {model.seed}"), checkpoint) for model in models)
        return [model.predict(data, sim) for model in fitted]

    def report(models: list[Classifier], scores: list[Tensor]) -> Report:
        result = Report.average([audit(logits, data, whole) for logits in scores])
        result.history = models[0].history
        result.notes += [f"Wish not met: {why}" for model in models for why in getattr(model, "unmet", ())]
        return result

    # The method goes first, because it is the one that can refuse the data.
    logits = scores(label, models, Recipe(**recipe).build(data, sharded) if recipe or sharded else whole)
    if distributed.rank() > 0:
        return None
    reports = {}
    if method != "vanilla":
        backbones = [classifier("vanilla", dataset, seed=seed, **shared) for seed in seeds]
        reports[plain] = report(backbones, scores(plain, backbones, whole))
    return Comparison(reports | {label: report(models, logits)}, models[0], logits[0])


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
    chosen = preset(variant, dataset if settings["structure"] else None) | given(settings)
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
