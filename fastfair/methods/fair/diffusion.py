"""Smoothing over S, with only products by its factor where it has one."""

import torch
from torch import Tensor

from fastfair.ops.product import product
from fastfair.similarity import Similarity
from fastfair.similarity.sparse import Sparse

# Jacobi's first parameter. Larger values damp the ripple, and reach less far.
_DAMPING = 2


class Diffusion:
    """The transition matrix P = D⁻¹S, over the symmetric part of S. A node that is similar to none stays put."""

    def __init__(self, sim: Similarity, dtype: torch.dtype) -> None:
        if sim.split():
            sim.require_whole("smoothing")
        operand = sim.operand(torch.promote_types(dtype, torch.float32))
        self._operand, self._transpose, self._factored = (
            operand,
            Sparse(operand.transpose, operand.matrix),
            sim.factored,
        )
        degree = self._times_s(torch.ones(sim.num_nodes, 1, dtype=dtype, device=sim.device))
        self._alone = degree == 0
        #: The row sums of S, [N, 1].
        self.degree = degree + self._alone

    def step(self, z: Tensor) -> Tensor:
        moved = self._times_s(z).div_(self.degree)
        # S = BBᵀ gives P no negative eigenvalue. Any other S may, unless a node rests half the time.
        return moved if self._factored else (z + moved.where(~self._alone, z)) / 2

    def scales(self, z: Tensor, degrees: tuple[int, ...]) -> Tensor:
        """z, [N, d], under low-pass filters of these degrees, the first being 0: [N, d, degrees].

        They are Jacobi polynomials in P that keep constants. One of degree k smooths as far as about k² / 3 steps.
        """
        a, kept, previous = _DAMPING, [z], z
        for n in range(1, degrees[-1] + 1):
            c = 2 * n + a
            forward = (c - 1) * c / (n + a) ** 2
            back = (n - 1) ** 2 * c / ((n + a) ** 2 * (c - 2))
            z, previous = self.step(z).mul_(forward).add_(z, alpha=1 - forward + back).sub_(previous, alpha=back), z
            if n in degrees:
                kept.append(z)
        return torch.stack(kept, 2)

    def _times_s(self, z: Tensor) -> Tensor:
        if self._factored:
            return product(self._operand, product(self._transpose, z))
        if self._operand.is_symmetric():
            return product(self._operand, z)
        # IF sees only this part of S, and the filters would blow up on complex eigenvalues.
        return (product(self._operand, z) + product(self._transpose, z)) / 2
