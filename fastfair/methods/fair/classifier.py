import warnings
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module

from fastfair._runtime import checks
from fastfair._runtime.files import PathLike
from fastfair.datasets import standard
from fastfair.groups import Groups
from fastfair.methods.classifier import Classifier, train_on_labels
from fastfair.methods.fair import plan
from fastfair.methods.fair.constraints import threshold_for
from fastfair.methods.fair.format_1 import Format1Network
from fastfair.methods.fair.learners import Fitted
from fastfair.methods.fair.signals import SignalMaker, Signals
from fastfair.methods.fair.solver import Solver
from fastfair.methods.fair.teacher import Teacher
from fastfair.metrics.scores import as_logits
from fastfair.nn import FairnessLoss
from fastfair.nn.graph import Graph
from fastfair.nn.predictor import Sizes
from fastfair.similarity import Similarity
from fastfair.training.loop import Progress, Trainer
from fastfair.training.task import Task


class FairNetwork(Fitted):
    weights: Tensor
    #: Of the fair logits and of the teacher's.
    thresholds: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__("weights", "thresholds")
        self.teacher, self.signals = Teacher(num_classes), SignalMaker()


@dataclass(eq=False, repr=False)
class FairClassifier(Classifier, name="fair"):
    """Fair to individuals and to groups at once, on any model's scores. You state constraints, not weights.

    A strong teacher is trained, or taken from you. The result is the mix of its smoothings over S that is nearest to
    it while the constraints hold. One that cannot hold is warned of, and explained in `unmet`. S is never formed, and
    on a table a row's score depends on that row alone.

    Args:
        max_gdif: A ceiling on U_p / U_q for every pair of groups, or None.
        max_geary_c: A ceiling on Geary's C, and twice it on C of the ranks; 1 lifts it. Left unset, it aims at 0.4 of
            the plain model's C of ranks, and gives up about 0.015 of AUC at most for that.
        max_auc_drop: How far the validation AUC may fall below the plain model's. It comes before the other
            constraints, and with no `max_geary_c`, C is as low as it allows.
        max_delta_sp: A ceiling on Δ_SP; 1 lifts it. Left unset, the gap may not be wider than the plain model's.
        max_delta_eo: Likewise for Δ_EO.
        positive_rate: The share of nodes to decide positive. By default it is that among the labelled ones.
        use_group: Whether `predict` reads each node's group. That is unlawful in some uses.
        {common}

    Example:
        >>> data = ff.datasets.synthetic(600)
        >>> model = ff.FairClassifier(max_geary_c=0.05).fit(data)
        >>> ff.audit(model.predict(data), data).metrics["geary_c"] <= 0.05
        True
    """

    max_gdif: float | None = 1.01
    max_geary_c: float | None = None
    max_auc_drop: float | None = None
    seed: int = 0
    _: KW_ONLY
    max_delta_sp: float | None = None
    max_delta_eo: float | None = None
    positive_rate: float | None = None
    use_group: bool = False
    backbone: str | Module = "gcn"
    epochs: int = 200
    hidden_channels: int = 32

    result_names = (*Classifier.result_names, "unmet", "teacher", "group_names")

    def fit(
        self,
        data: Any,
        sim: Similarity | None = None,
        progress: Progress | None = None,
        checkpoint: PathLike | None = None,
        scores: Any = None,
    ) -> Self:
        """Trains the teacher, and solves the fair step on all nodes. No test label is read.

        Args:
            data: As in `Classifier.fit`.
            sim: S, by default the cosine of the graph.
            progress: Is called with a stage's name, the steps done and the steps in all.
            checkpoint: A folder, from which an interrupted fit goes on to the same result.
            scores: Your own model's logits, `[N]` or `[N, C]`, in place of the teacher. `predict` then needs them too.
        """
        self.teacher = "trained" if scores is None else "scores"
        self._fit(partial(self._train, scores=scores), data, sim, progress, checkpoint)
        if self.unmet:
            warnings.warn(f"FairClassifier did not meet every constraint. {' '.join(self.unmet)}", stacklevel=2)
        return self

    def predict(self, data: Any, sim: Similarity | None = None, scores: Any = None) -> Tensor:
        """Logits: `[N]` for two classes, where above 0 is positive, and otherwise `[N, C]`.

        Args:
            data: Any graph or table with the same columns.
            sim: S, if the model was fitted on a graph with one that it cannot rebuild.
            scores: Your own model's logits, if it was fitted on such.
        """
        return self._run(partial(self._outputs, scores=scores, group=self._group_in(data)), data, sim)

    def predict_proba(self, data: Any, sim: Similarity | None = None, scores: Any = None) -> Tensor:
        """Probabilities, `[N, C]`, calibrated on the validation nodes to the real shares of the classes.

        Args:
            data: As in `predict`.
            sim: As in `predict`.
            scores: As in `predict`.
        """
        return self.probabilities(self.predict(data, sim, scores))

    def predict_plain(self, data: Any, sim: Similarity | None = None, scores: Any = None) -> Tensor:
        """The teacher's logits, shifted to decide the same share positive. They show what fairness costs.

        Args:
            data: As in `predict`.
            sim: As in `predict`.
            scores: As in `predict`.
        """

        def plain(network: Any, graph: Graph, sim: Any) -> Tensor:
            return (self._teacher_logits(network, graph, scores) - network.fair.thresholds[1]).to(graph.x.dtype)

        return self._run(plain, data, sim)

    def _check_settings(self) -> None:
        super()._check_settings()
        for name, least in (
            ("max_gdif", 1),
            ("max_geary_c", 0),
            ("max_delta_sp", 0),
            ("max_delta_eo", 0),
            ("positive_rate", 0),
        ):
            if getattr(self, name) is not None:
                checks.above(name, getattr(self, name), least)
        for name in ("max_auc_drop", "max_delta_sp", "max_delta_eo", "positive_rate"):
            checks.share(name, getattr(self, name) or 0)

    def _reads_similarity(self) -> bool:
        return not self.by_row

    def _more_modules(self, sizes: Sizes) -> dict[str, Module]:
        return {
            "fair": Format1Network(sizes, self.hidden_channels)
            if self.teacher == "format 1"
            else FairNetwork(sizes.classes)
        }

    def _train(self, network: Any, task: Task, trainer: Trainer, scores: Any = None) -> None:
        fair, graph, labels = network.fair, task.graph, task.labels
        if self.max_auc_drop is not None and len(task.validation_labels.unique()) < 2:
            raise ValueError(
                "the validation nodes are all of one class, so no AUC can be kept. Leave out max_auc_drop."
            )
        if self.positive_rate is not None and task.num_classes > 2:
            raise ValueError(f"positive_rate applies to two classes, but there are {task.num_classes}")
        needs_groups = self.max_gdif is not None or self.max_delta_sp != 1 or self.max_delta_eo != 1
        fairness = FairnessLoss(task.sim, _with_pairs(plan.compared_groups(task) if needs_groups else None, task.sim))
        self.group_names = task.groups.names if needs_groups else None
        if scores is None:
            train_on_labels(network.predictor, task, trainer, self.epochs)
        with torch.no_grad():
            own = self._own_logits(network, graph, scores)
            teacher = fair.teacher.fit(task, own, scores is None, self.seed)
            fair.signals.fit(task, teacher, needs_groups)
            group = task.groups.index if self.use_group and needs_groups else None
            signals = fair.signals(graph, None if self.by_row else task.sim, teacher, group)
        share = self.positive_rate or float(labels.double().mean())
        solver = Solver(signals, teacher, fairness, share, trainer.progress)
        # On a graph the plain model is the backbone. On a table nobody would stop at an MLP.
        fair.weights, self.unmet = plan.solve(
            self, task, solver, signals, teacher, teacher if self.by_row else own.double()
        )
        z = signals.mixed(fair.weights)
        fair.thresholds = (
            torch.stack([threshold_for(x, share) for x in (z, teacher)]) if z.dim() == 1 else z.new_zeros(2)
        )
        network.calibration.fit(task, (z - fair.thresholds[0])[task.validation])

    def _calibrate(self, network: Any, task: Task) -> None:
        """`_train` does, since it has the logits at hand."""

    def _own_logits(self, network: Any, graph: Graph, scores: Any) -> Tensor:
        if (scores is not None) != (self.teacher == "scores"):
            raise ValueError(
                "this model was fitted "
                + ("on your own scores, so pass scores" if scores is None else "without scores, so leave out scores")
            )
        if scores is None:
            return network.predictor(graph)
        scores, nodes, classes = checks.as_tensor("scores", scores).detach().double(), len(graph.x), self._sizes.classes
        checks.shaped("scores", scores, (nodes, classes), *([(nodes,), (nodes, 1)] if classes == 2 else []))
        checks.finite("scores", scores)
        return as_logits(scores.view(nodes, -1).squeeze(1), "logit").to(graph.x.device)

    def _teacher_logits(self, network: Any, graph: Graph, scores: Any) -> Tensor:
        if self.teacher == "format 1":
            raise ValueError("this model was saved by fastfair 0.1.0, and can only predict. Refit it.")
        return network.fair.teacher(graph, self._own_logits(network, graph, scores), self.by_row)

    def _signals(self, network: Any, graph: Graph, sim: Any, scores: Any, group: Tensor | None) -> Signals:
        teacher = self._teacher_logits(network, graph, scores)
        return network.fair.signals(graph, None if self.by_row else sim, teacher, group)

    def _outputs(self, network: Any, graph: Graph, sim: Any, scores: Any = None, group: Tensor | None = None) -> Tensor:
        if self.teacher == "format 1":
            return network.fair(graph, self._own_logits(network, graph, scores), sim)
        z = self._signals(network, graph, sim, scores, group).mixed(network.fair.weights)
        return (z - network.fair.thresholds[0]).to(graph.x.dtype)

    def _embeddings(self, network: Any, graph: Graph, sim: Any) -> Tensor:
        if self.teacher == "scores":
            raise ValueError("this model was fitted on your own scores, so it has no embeddings")
        return super()._embeddings(network, graph, sim)

    def _group_in(self, data: Any) -> Tensor | None:
        """Each node's place among the groups that were fitted, if the model reads that."""
        if not self._fitted() or not self.use_group or self.group_names is None:
            return None
        groups: Groups = standard.required(standard.find_groups(standard.as_data(data, link_rows=False)))
        places = [self.group_names.index(name) if name in self.group_names else -1 for name in groups.names]
        return torch.tensor([*places, -1])[groups.index].to(self._device)


def _with_pairs(index: Tensor | None, sim: Similarity) -> Tensor:
    """Groups for `FairnessLoss`, which refuses one that has no entries in S."""
    present = sim.row_lengths() > 0
    if not present.any():
        raise ValueError("sim has no entries")
    return present.long() - 1 if index is None else index.where(present, -1)
