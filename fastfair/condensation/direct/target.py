"""The linear classifier that the small graph is to teach."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fastfair.condensation.direct.minimize import minimize
from fastfair.condensation.models import page_rank
from fastfair.nn.graph import Graph
from fastfair.training.soft_labels import SoftLabels

#: The gaps that each kind of fairness closes.
GAPS = {"outcomes": ("sp", "eo"), "parity": ("sp",), "accuracy": ("acc",)}
_DECAY = 1e-3
# Soft decisions are this sharp, on logits of unit spread, so that shrinking the logits gains nothing.
_SHARPNESS = 4.0
PROPAGATED_VIEWS, OWN_VIEW, ALL_VIEWS = slice(3), slice(3, 4), slice(4)
# How much each view counts: GCN, SGC, APPNP and MLP.
_VIEW_SHARES = (0.5, 0.35, 0.15, 0.15)


class Linear(NamedTuple):
    #: [logits, D] and [logits, 1]. Two classes have one logit.
    weight: Tensor
    bias: Tensor


class Population:
    """A sample of real nodes with their class probabilities, as four kinds of model would see them.

    SGC computes Â²XW + b. A GCN is close to Â(ÂXW + b), APPNP to the PageRank of XW + b, and an MLP to XW + b.
    """

    def __init__(self, graph: Graph, propagated: Tensor, nodes: Tensor, member: Tensor, group: Tensor) -> None:
        x, real = graph.x, propagated[nodes]
        self.centre, variance, ones = real.mean(0), real.var(0, correction=0), torch.ones_like(x[:, :1])
        own = torch.cat([x - self.centre, ones], 1)
        # The last column multiplies the bias.
        inputs = torch.cat([real - self.centre, ones[nodes]], 1), page_rank(graph.normalized, own)[nodes], own[nodes]
        self._inputs = torch.cat(inputs).T.contiguous()
        self._row_excess, self._member = graph.smooth(ones)[nodes, 0] - 1, member.T.contiguous()
        self._unit = variance.mean().clamp_min(1e-30)
        self._preconditioner = (variance + 4 * _DECAY * self._unit).rsqrt()
        self._logits = 1 if member.shape[1] == 2 else member.shape[1]
        shares = self._member / self._member.sum(1, keepdim=True).clamp_min(1)
        self._labels = SoftLabels(shares / shares.sum())
        self._view_shares = x.new_tensor(_VIEW_SHARES)
        inside = (group[:, None] == group[group >= 0].unique()).to(x.dtype)
        self._averaging = inside / inside.sum(0)
        self._merit = (self._member[-self._logits :] @ self._averaging).clamp_min(1e-6)
        # A rate among very few nodes is noise.
        self._trust = (self._merit * inside.sum(0) / 30).clamp_max(1)

    def start(self) -> Tensor:
        return self._inputs.new_zeros(self._logits, len(self._inputs))

    def classifier(self, parameters: Tensor) -> Linear:
        """For features less `centre`."""
        parameters = parameters if self._logits == 1 else parameters - parameters.mean(0)
        return Linear(parameters[:, :-1] * self._preconditioner, parameters[:, -1:])

    def logits(self, parameters: Tensor) -> Tensor:
        """[views, logits, nodes]."""
        weight, bias = self.classifier(parameters)
        logits = (torch.cat([weight, bias], 1) @ self._inputs).unflatten(1, (3, -1)).transpose(0, 1)
        gcn = torch.addcmul(logits[:1], bias - (weight @ self.centre)[:, None], self._row_excess)
        return torch.cat([gcn, logits])

    def fit(
        self, start: Tensor, iterations: int, gaps: tuple[str, ...] = (), weight: float = 0, views: slice = ALL_VIEWS
    ) -> Tensor:
        """Lowers the class-balanced cross-entropy, plus `weight` times the squared gaps in `views`."""

        def loss(parameters: Tensor) -> Tensor:
            z = self.logits(parameters)
            entropy = self._labels.cross_entropy(z)
            decay = _DECAY * self._unit * self.classifier(parameters).weight.square().sum() / (1 + (self._logits == 1))
            total = self._view_shares @ entropy + decay
            if not gaps:
                return total
            squares, shares = (
                self._deviations(self._soft(z[views]), gaps).square().mean((1, 2)),
                self._view_shares[views],
            )
            return total + weight * (squares @ shares) / shares.sum()

        return minimize(loss, start, iterations)

    def gap(self, parameters: Tensor, gaps: tuple[str, ...], views: slice) -> float:
        """The widest gap that is expected of hard decisions, in any view."""
        z = self.logits(parameters)[views]
        decisions = z > 0 if self._logits == 1 else one_hot(z.argmax(1), self._logits).mT
        deviations = self._deviations(decisions.to(z.dtype), gaps)
        return float((deviations.amax(2) - deviations.amin(2)).max())

    def _soft(self, z: Tensor) -> Tensor:
        spread = (z - z.mean(2, keepdim=True)).square().mean((1, 2), keepdim=True)
        sharp = z * (_SHARPNESS * (spread + 1e-12).rsqrt())
        return (2 * sharp).sigmoid() if self._logits == 1 else sharp.softmax(1)

    def _deviations(self, decisions: Tensor, gaps: tuple[str, ...]) -> Tensor:
        """Each group's rates less their mean over the groups: [views, rates, groups]."""
        selected, hits = decisions @ self._averaging, (decisions * self._member[-self._logits :]) @ self._averaging
        # With one logit, the accuracy is the hits among positives and among negatives.
        accuracy = 2 * hits - selected + 1 - self._merit if self._logits == 1 else hits.sum(1, keepdim=True)
        rates = {"sp": selected, "eo": hits / self._merit, "acc": accuracy}
        parts = []
        for name in gaps:
            trust = self._trust if name == "eo" else torch.ones_like(self._trust[:1])
            parts.append(trust * (rates[name] - (trust * rates[name]).sum(2, keepdim=True) / trust.sum(1, True)))
        return torch.cat(parts, 1)
