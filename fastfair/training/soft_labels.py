from torch import Tensor
from torch.nn.functional import softplus


class SoftLabels:
    """Cross-entropy against a teacher's probabilities, with nodes along the last axis."""

    def __init__(self, shares: Tensor) -> None:
        """`shares`, [C, N], is how much each class of each node counts. It sums to 1."""
        self._node_shares = shares.sum(0)
        self._shares = (shares[1:] if len(shares) == 2 else shares).flatten()

    def cross_entropy(self, z: Tensor) -> Tensor:
        """z is [..., logits, N], with one logit for two classes."""
        normaliser = softplus(z[..., 0, :]) if z.shape[-2] == 1 else z.logsumexp(-2)
        return normaliser @ self._node_shares - z.flatten(-2) @ self._shares
