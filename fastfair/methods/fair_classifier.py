import math
import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from fastfair._runtime import checks
from fastfair.methods.classifier import Classifier, train_on_labels
from fastfair.methods.fair_network import Filter, Signals, Teacher
from fastfair.methods.network import Sizes
from fastfair.methods.wishes import AucFloor, Enforcer, Wishes, soft_ranks
from fastfair.metrics.scores import centred, geary_c, log_probabilities, rank_weights
from fastfair.nn import FairnessLoss
from fastfair.nn.diffusion import Diffusion
from fastfair.nn.graph import Graph
from fastfair.similarity import Similarity
from fastfair.training.loop import Trainer
from fastfair.training.soft_labels import SoftLabels
from fastfair.training.task import Task

#: With no wish stated, it aims at this share of the plain backbone's Geary's C, but gives up no more AUC than this.
DEFAULT_SHARE_OF_C, DEFAULT_AUC_DROP = 1 / 32, 0.02
_LOWEST_C = 1e-5


class FairClassifier(Classifier):
    """fastfair's own method for individual fairness that is equal across groups. You state wishes, not weights.

    max_gdif: a ceiling on U_p / U_q for every pair of groups, or None.
    max_geary_c: a ceiling on Geary's C, within which it is as accurate as it can be.
    max_auc_drop: how far the validation AUC may fall below the plain backbone's, within which C is as low as it can be.

    With neither of the last two it aims at 1/32 of the plain backbone's C, and gives up at most 0.02 of AUC. With
    both, the AUC comes first. A wish that is not met is warned of, and listed in `unmet`. It never forms S.
    Other settings: see `Classifier`.
    """

    predicts_with_similarity = True
    setting_names = (*Classifier.setting_names, "max_gdif", "max_geary_c", "max_auc_drop")
    result_names = (*Classifier.result_names, "unmet")

    def __init__(
        self,
        max_gdif: float | None = 1.01,
        max_geary_c: float | None = None,
        max_auc_drop: float | None = None,
        seed: int = 0,
        *,
        backbone: str | Module = "gcn",
        epochs: int = 500,
        learning_rate: float = 0.01,
        weight_decay: float = 1e-4,
        **settings: Any,
    ) -> None:
        super().__init__(backbone, epochs, seed, learning_rate=learning_rate, weight_decay=weight_decay, **settings)
        self.max_gdif = None if max_gdif is None else checks.above("max_gdif", max_gdif, 1)
        self.max_geary_c = None if max_geary_c is None else checks.above("max_geary_c", max_geary_c, 0)
        self.max_auc_drop = None if max_auc_drop is None else checks.share("max_auc_drop", max_auc_drop)
        #: A sentence for each wish that the fit did not meet.
        self.unmet: list[str] = []

    def _more_modules(self, sizes: Sizes) -> dict[str, Module]:
        return {"teacher": Teacher(sizes), "filter": Filter(sizes, self.hidden_channels)}

    def _train(self, network: Any, task: Task, trainer: Trainer) -> None:
        fairness, walk = FairnessLoss(task.sim, task.group), Diffusion(task.sim, task.graph.x.dtype)
        plain, embeddings, taught = self._train_teacher(network, task, trainer, walk)
        wishes, floor = self._wishes(task, plain)
        signals = Signals.of(embeddings, taught, walk)
        network.filter.standardize_to(signals)
        with torch.no_grad():
            enforcer = Enforcer(wishes, fairness, network.filter(signals).T, self.epochs)
        class_sizes = task.labels[task.sizes[0] :].bincount(minlength=task.num_classes).to(taught.dtype)
        lesson = _Lesson(taught, class_sizes, self.balance_classes)

        def objective() -> tuple[Tensor, Tensor]:
            z = network.filter(signals)
            ranks, spare = soft_ranks(z), floor and floor.spare(_by_node(z))
            loss, (penalty, missed) = lesson.loss(z, ranks), enforcer(z.T, ranks.T, spare)
            return loss + penalty, loss.detach() + missed

        trainer = replace(trainer, learning_rate=2 * self.learning_rate, weight_decay=0, cools=True)
        trainer.run("filter", ModuleList([network.filter, enforcer]), objective, self.epochs, keep_from=0)
        with torch.no_grad():
            self._report_unmet(_by_node(network.filter(signals)), fairness, floor)

    def _train_teacher(self, network: Any, task: Task, trainer: Trainer, walk: Diffusion) -> tuple[Tensor, ...]:
        """The plain backbone's logits, and the teacher's embeddings and logits."""
        teacher, epochs = network.teacher, max(1, self.epochs // 2)
        train_on_labels(network.predictor, task, trainer, epochs, keep_best=True)
        x = teacher.inputs(task.graph)
        x = teacher.scaling.fit(x, every_column=True)(x[task.labelled])
        mlp = ModuleList([teacher.hidden, teacher.head])
        trainer.run("MLP", mlp, lambda: task.cross_entropy(teacher.head(teacher.hidden(x).relu_())), epochs, 0)
        with torch.no_grad():
            plain = network.predictor(task.graph)
            embeddings, opinions = teacher.opinions(task.graph, plain, walk)
        held_out = opinions[task.labelled[task.sizes[0] :]]

        def blending() -> tuple[Tensor, Tensor]:
            # Both models have seen the training labels, so only the validation nodes can weigh them.
            loss = task.cross_entropy_on(1, teacher(held_out))
            return loss, loss.detach()

        trainer.run("blend", teacher.blend, blending, epochs, 0)
        with torch.no_grad():
            return plain, embeddings, teacher(opinions)

    def _wishes(self, task: Task, plain: Tensor) -> tuple[Wishes, AucFloor | None]:
        plain_c, ceiling, drop = geary_c(centred(plain), task.sim), self.max_geary_c, self.max_auc_drop
        plain_c = 1 if math.isnan(plain_c) else max(plain_c, _LOWEST_C)
        if ceiling is None and drop is None:
            ceiling, drop = DEFAULT_SHARE_OF_C * plain_c, DEFAULT_AUC_DROP
        if drop is not None and len(task.labels[task.sizes[0] :].unique()) < 2:
            raise ValueError("the validation nodes are all of one class, so no AUC can be kept. Give only max_geary_c.")
        floor = None if drop is None else AucFloor(task, plain, drop)
        return Wishes(self.max_gdif, ceiling or _LOWEST_C, plain_c), floor

    def _report_unmet(self, logits: Tensor, fairness: FairnessLoss, floor: AucFloor | None) -> None:
        by_group, reached_c = fairness.terms(logits.double())[1], geary_c(logits.double(), fairness.sim)
        ratio = float(by_group.max() / by_group.min()) if len(by_group) else 1.0
        self.unmet = []
        if self.max_gdif is not None and ratio > self.max_gdif:
            self.unmet.append(f"The worst pair of groups has a GDIF of {ratio:.4f}, above max_gdif={self.max_gdif:g}.")
        if self.max_geary_c is not None and reached_c > self.max_geary_c:
            self.unmet.append(f"Geary's C is {reached_c:.4g}, above max_geary_c={self.max_geary_c:g}.")
        if floor and (auc := floor.measure(logits)[1]) < floor.floors[1]:
            self.unmet.append(f"The validation AUC is {auc:.4f}, below its floor of {floor.floors[1]:.4f}.")
        if self.unmet:
            warnings.warn(f"FairClassifier did not meet every wish. {' '.join(self.unmet)}", stacklevel=4)

    def _logits(self, network: Any, graph: Graph, sim: Similarity | None) -> Tensor:
        assert sim is not None
        walk = Diffusion(sim, graph.x.dtype)
        embeddings, opinions = network.teacher.opinions(graph, network.predictor(graph), walk)
        return _by_node(network.filter(Signals.of(embeddings, network.teacher(opinions), walk)))


class _Lesson:
    """Cross-entropy minus AUC, as expected on all nodes if the teacher's probabilities are right."""

    def __init__(self, taught: Tensor, class_sizes: Tensor, balanced: bool) -> None:
        member = log_probabilities(taught)
        # A teacher with balanced classes speaks as if they were equally common.
        member = (member + (class_sizes + 1).log() if balanced else member).softmax(1)
        shares = member / member.sum(0).clamp_min(1) if balanced else member
        self._labels = SoftLabels((shares / shares.sum()).T.contiguous())
        self._rank_weights = rank_weights(member).T.flatten()

    def loss(self, z: Tensor, ranks: Tensor) -> Tensor:
        return self._labels.cross_entropy(z) - self._rank_weights @ ranks.flatten()


def _by_node(z: Tensor) -> Tensor:
    return z[0] if len(z) == 1 else z.T.contiguous()
