"""The ops in stock PyTorch, as fast as we could make them. Each is given S already formed, in the layout it needs."""

import warnings

import torch
from torch.nn.functional import embedding_bag, leaky_relu

from fastfair import reference


def torch_csr(matrix, num_columns):
    with warnings.catch_warnings(action="ignore"):
        size = (matrix.num_rows(), num_columns)
        return torch.sparse_csr_tensor(matrix.offsets.int(), matrix.columns, matrix.weights, size)


def attention_shares(a, b, i, j, weight):
    logit = weight * leaky_relu(a.index_select(0, i) + b.index_select(0, j), 0.2)
    largest = logit.new_full(a.shape, -torch.inf).scatter_reduce(0, i, logit.detach(), "amax")
    share = (logit - largest.index_select(0, i)).exp()
    return share, share.new_zeros(a.shape).index_add(0, i, share)[:, None]


def attention_eager(v, a, b, i, j, weight, offsets):
    share, total = attention_shares(a, b, i, j, weight)
    messages = share[:, None] * v.index_select(0, j)
    return messages.new_zeros(v.shape).scatter_add(0, i[:, None].expand_as(messages), messages) / total


def attention_embedding_bag(v, a, b, i, j, weight, offsets):
    share, total = attention_shares(a, b, i, j, weight)
    return embedding_bag(j, v.to(share.dtype), offsets[:-1], mode="sum", per_sample_weights=share) / total


def attention_sparse(v, a, b, i, j, weight, offsets):
    share, total = attention_shares(a, b, i, j, weight)
    with warnings.catch_warnings(action="ignore"):
        return torch.sparse.mm(torch.sparse_csr_tensor(offsets, j, share, (len(v), len(v))), v.to(share.dtype)) / total


def attention_scatter(v, a, b, i, j, weight, offsets):
    from torch_scatter import gather_csr, segment_csr

    logit = weight * leaky_relu(gather_csr(a, offsets) + b.index_select(0, j), 0.2)
    share = (logit - gather_csr(segment_csr(logit.detach(), offsets, reduce="max"), offsets)).exp()
    return segment_csr(share[:, None] * v.index_select(0, j), offsets) / segment_csr(share, offsets)[:, None]


def pair_unfairness_eager(z, i, j, weight):
    return weight * (z.index_select(0, i) - z.index_select(0, j)).square().sum(1)


def unfairness_eager(z, i, j, weight):
    return weight.new_zeros(len(z)).index_add(0, i, pair_unfairness_eager(z, i, j, weight))


def unfairness_scatter(z, j, weight, offsets):
    from torch_scatter import gather_csr, segment_csr

    return segment_csr(weight * (gather_csr(z, offsets) - z.index_select(0, j)).square().sum(1), offsets)


class UnfairnessByProducts(torch.autograd.Function):
    """r for a symmetric S from one product with S forward and one backward. It cancels if z is nearly constant."""

    @staticmethod
    def forward(ctx, z, times_s, degree):
        squares = z.square().sum(1, keepdim=True)
        mixed, mixed_squares = times_s(torch.cat([z, squares], 1)).split([z.shape[1], 1], 1)
        ctx.saved = z, degree * z - mixed, times_s
        return (degree * squares + mixed_squares)[:, 0] - 2 * (z * mixed).sum(1)

    @staticmethod
    def backward(ctx, grad):
        (z, pull, times_s), grad = ctx.saved, grad[:, None]
        mixed, mixed_grad = times_s(torch.cat([grad * z, grad], 1)).split([z.shape[1], 1], 1)
        return 2 * (grad * pull + mixed_grad * z - mixed), None, None


def unfairness_by_products(times_s, ones):
    degree = times_s(ones)
    return lambda z: UnfairnessByProducts.apply(z.to(ones.dtype), times_s, degree)


def group_averaging(group, row_lengths):
    """The matrix that takes r to U."""
    member = (group == torch.arange(int(group.max()) + 1, device=group.device)[:, None]).double()
    return member / (member @ row_lengths.double())[:, None]


def fairness_loss(node_unfairness, group, row_lengths, alpha, beta):
    averaging = group_averaging(group, row_lengths)
    by_dtype = {torch.float32: averaging.float(), torch.float64: averaging}

    def loss(z):
        r = node_unfairness(z)
        return alpha / 2 * r.sum() + beta * reference.gdif_loss(by_dtype[r.dtype] @ r)

    return loss
