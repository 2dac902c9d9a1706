import torch
from torch import Tensor

from fastfair.reference.precision import widened
from fastfair.similarity import Similarity

_LOW_BITS = 2**32 - 1


def similarity_attention(
    value: Tensor,
    score_dst: Tensor,
    score_src: Tensor,
    sim: Similarity,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
) -> Tensor:
    """out_i = Σ_j λ_ij v_j, with λ_ij = softmax_j(S_ij · LeakyReLU(a_i + b_j))."""
    if value.dim() == 2:
        one_head = value[:, None], score_dst[:, None], score_src[:, None]
        return similarity_attention(*one_head, sim, negative_slope, dropout)[:, 0]
    v = widened(value)
    (i, j), weight = sim.to_edges(dtype=v.dtype)
    seed = draw_seed(dropout, value.device)
    a, b = score_dst.to(v.dtype), score_src.to(v.dtype)
    return attend(v, a, b, i, j, weight, negative_slope, dropout, seed).to(value.dtype)


def attend(
    v: Tensor,
    a: Tensor,
    b: Tensor,
    i: Tensor,
    j: Tensor,
    weight: Tensor,
    negative_slope: float,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    logit = weight[:, None] * torch.nn.functional.leaky_relu(a[i] + b[j], negative_slope)
    largest = torch.full_like(a, -torch.inf).scatter_reduce(0, i[:, None].expand_as(logit), logit.detach(), "amax")
    share = (logit - largest[i]).exp()
    share = share / torch.zeros_like(a).index_add(0, i, share)[i]
    if seed is not None:
        share = share * (_dropout_hash(seed, a.shape[1], i, j) >= int(dropout * 2**32)) / (1 - dropout)
    return torch.zeros_like(v).index_add(0, i, share[:, :, None] * v[j])


def draw_seed(dropout: float, device: torch.device) -> Tensor | None:
    return torch.randint(2**62, (1,), device=device) if dropout > 0 else None


def _dropout_hash(seed: Tensor, heads: int, i: Tensor, j: Tensor) -> Tensor:
    row_key = _scramble(seed + torch.arange(heads, device=seed.device))
    return _scramble(_scramble(i[:, None] ^ row_key) + (j[:, None] ^ seed >> 32) * 0x61C88647)


def _scramble(x: Tensor) -> Tensor:
    x = x & _LOW_BITS
    x = (x ^ x >> 16) * 0x21F0AAAD & _LOW_BITS
    x = (x ^ x >> 15) * 0x735A2D97 & _LOW_BITS
    return x ^ x >> 15
