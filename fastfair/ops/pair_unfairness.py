from torch import Tensor

from fastfair import reference
from fastfair._runtime import native
from fastfair.ops.inputs import check_embeddings, has_kernels, padded_embeddings
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.sparse import Csr

_ARGUMENTS = "Tensor z, Tensor edge_index, Tensor weight"


def pair_unfairness(z: Tensor, sim: Similarity, nodes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """(edge_index, S_ij ‖z_i − z_j‖²) for each entry of S, or for those in the rows of `nodes`.

    Args:
        z: `[N]` or `[N, d]`.
        sim: S.
        nodes: Node numbers or a mask. Only their rows of a factored S are formed.

    Returns:
        `[2, E]` and `[E]`.

    Example:
        >>> sim = ff.Similarity.from_matrix(torch.ones(3, 3))
        >>> ff.ops.pair_unfairness(torch.tensor([0.0, 1, 3]), sim, [2])[1].tolist()
        [9.0, 4.0, 0.0]
    """
    check_embeddings(z, sim)
    if not has_kernels(z.device):
        return reference.pair_unfairness(z, sim, nodes)
    z = padded_embeddings(z)
    edge_index, weight = sim.to_edges(nodes, z.dtype)
    # The backward pass trusts these indices, so the caller gets a copy.
    given = native.new_empty(edge_index, *edge_index.shape).copy_(edge_index) if z.requires_grad else edge_index
    return given, _forward(z, edge_index, weight)


@native.define(f"pair_unfairness({_ARGUMENTS}) -> Tensor", lambda z, edge_index, weight: weight.new_empty(weight.shape))
def _forward(out: Tensor, z: Tensor, edge_index: Tensor, weight: Tensor) -> None:
    native.launch("pair_unfairness", z, edge_index, weight, out)


@native.define(f"pair_unfairness_backward(Tensor grad, {_ARGUMENTS}) -> Tensor", allocate_gradient)
def _backward(grad_z: Tensor, grad: Tensor, z: Tensor, edge_index: Tensor, weight: Tensor) -> None:
    if native.has_shortcuts(z.device):
        return native.launch("pair_unfairness_backward", z, edge_index, weight * grad, grad_z.zero_())
    # Sorting the pairs by node spares a GPU the atomics. The gradient is then the pull in node unfairness.
    rows, order = edge_index.flatten().sort(stable=True)
    both_ways = Csr.from_sorted(rows, edge_index.flip(0).flatten()[order], (2 * weight * grad).repeat(2)[order], len(z))
    native.launch("node_unfairness", z, both_ways, both_ways, False, z.new_empty(len(z)), grad_z, z.new_empty(0))


register_quadratic(_forward, _backward)
