from torch import Tensor

from fastfair import reference
from fastfair._runtime import distributed, native
from fastfair.ops.inputs import check_embeddings, has_kernels, padded_embeddings
from fastfair.ops.quadratic import allocate_gradient, register_quadratic
from fastfair.similarity import Similarity
from fastfair.similarity.sparse import CSR_TENSORS, SPARSE_SCHEMA, split_sparse


def node_unfairness(z: Tensor, sim: Similarity) -> Tensor:
    """How differently each node is treated from those like it: r_i = Σ_j S_ij ‖z_i − z_j‖².

    A factored S is never formed.

    Args:
        z: `[N]` or `[N, d]`.
        sim: S.

    Returns:
        r, `[N]`.

    Example:
        >>> sim = ff.Similarity.from_matrix(torch.ones(3, 3))
        >>> ff.ops.node_unfairness(torch.tensor([0.0, 1, 3]), sim).tolist()
        [10.0, 5.0, 13.0]
    """
    check_embeddings(z, sim)
    if not has_kernels(z.device):
        return reference.node_unfairness(z, sim)
    z = padded_embeddings(z)
    matrix, transpose = sim.operand(z.dtype)
    if sim.split():
        return distributed.sum_of_shares(lambda x: _forward(x, False, *matrix, *transpose)[0], z)
    return _forward(z, sim.factored, *matrix, *transpose)[0]


def allocate_summary(z: Tensor, columns: int) -> Tensor:
    return z.new_empty(columns, 2 * z.shape[1] + 2)


def allocate_kept(z: Tensor, factored: bool, sparse: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """The pull and the summary, which the backward pass reads."""
    return z.new_empty(z.shape), allocate_summary(z, sparse[CSR_TENSORS].shape[0] - 1 if factored else 0)


_STRUCTURE = f"bool factored, {SPARSE_SCHEMA}"


@native.define(
    f"node_unfairness(Tensor z, {_STRUCTURE}) -> (Tensor, Tensor, Tensor)",
    lambda z, factored, *sparse: (z.new_empty(z.shape[0]), *allocate_kept(z, factored, sparse)),
)
def _forward(outputs: tuple[Tensor, ...], z: Tensor, factored: bool, *sparse: Tensor) -> None:
    native.launch("node_unfairness", z, *split_sparse(sparse), factored, *outputs)


@native.define(
    f"node_unfairness_backward(Tensor grad, Tensor z, Tensor pull, Tensor summary, {_STRUCTURE}) -> Tensor",
    allocate_gradient,
)
def _backward(
    grad_z: Tensor, grad: Tensor, z: Tensor, pull: Tensor, summary: Tensor, factored: bool, *sparse: Tensor
) -> None:
    scratch = native.scratch_like(summary), z.new_empty(z.shape[0], 2)
    native.launch("node_unfairness_backward", z, *split_sparse(sparse), factored, grad, pull, summary, *scratch, grad_z)


register_quadratic(_forward, _backward)
