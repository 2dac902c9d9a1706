"""From the edges and matrices that users hold to checked sparse rows on the CPU."""

from typing import Any

import torch
from torch import Tensor

from fastfair._runtime import checks, native
from fastfair.similarity.sparse import Csr

MAX_NODES = 2**31 - 2


def check_num_nodes(num_nodes: Any) -> int:
    count = checks.whole_number("num_nodes", num_nodes)
    if count > MAX_NODES:
        raise ValueError(f"num_nodes is {count:,}, but the limit is {MAX_NODES:,}")
    return count


def as_edges(edge_index: Any, edge_weight: Any = None) -> tuple[Tensor, Tensor | None]:
    """edge_index and any weights. In its place may stand a sparse adjacency, which is transposed as in PyG."""
    weight = None
    if hasattr(edge_index, "coo"):
        *ends, weight = edge_index.coo()
        edge_index = torch.stack(ends[::-1])
    elif hasattr(edge_index, "tocsr") or (isinstance(edge_index, Tensor) and edge_index.layout != torch.strided):
        device = edge_index.device if isinstance(edge_index, Tensor) else "cpu"
        pairs, weight, _ = matrix_entries(edge_index)
        edge_index, weight = pairs.flip(0).to(device), weight.to(device)
    if edge_weight is not None:
        weight = checks.as_tensor("edge_weight", edge_weight)
    return checks.as_tensor("edge_index", edge_index), weight


def check_edge_index(edge_index: Any, num_nodes: int) -> Tensor:
    edge_index = checks.integers("edge_index", edge_index).cpu()
    checks.shaped("edge_index", edge_index, (2, "E"))
    checks.in_range("edge_index", edge_index, 0, num_nodes)
    return edge_index


def check_weight(name: str, weight: Any, count: int) -> Tensor:
    weight = checks.as_tensor(name, weight)
    checks.constant(name, weight)
    checks.shaped(name, weight, (count,))
    if weight.is_complex():
        raise TypeError(f"{name} must hold real numbers, but has dtype {weight.dtype}")
    weight = weight.cpu().to(weight_dtype(weight))
    checks.require(name, weight, (weight >= 0) & (weight < torch.inf), "a weight must be finite and not negative")
    return weight


def weight_dtype(weight: Tensor | None) -> torch.dtype:
    return torch.float64 if weight is not None and weight.dtype == torch.float64 else torch.float32


def adjacency(edge_index: Any, num_nodes: int, edge_weight: Any = None) -> Csr:
    """The symmetric A + I in float64. A pair given more than once, in either direction, keeps its largest weight."""
    edge_index = check_edge_index(edge_index, num_nodes)
    room, weights = 2 * edge_index.shape[1] + num_nodes, None
    if edge_weight is not None:
        edge_weight = check_weight("edge_weight", edge_weight, edge_index.shape[1]).double()
        # Cosines square the weights.
        checks.require("edge_weight", edge_weight, edge_weight < 1e100, "a weight must be below 1e100")
        weights = torch.empty(2 * room, dtype=torch.float64)
    counters, columns = torch.zeros(3, num_nodes + 1, dtype=torch.long), torch.empty(2 * room, dtype=torch.int32)
    native.launch("symmetrize", edge_index, edge_weight, counters, columns, weights)
    entries = int(counters[0, -1])
    weights = torch.ones(entries, dtype=torch.float64) if weights is None else weights[:entries].clone()
    return Csr.from_lengths(counters[0].diff(), columns[:entries].clone(), weights)


def undirected(edge_index: Any, num_nodes: int, edge_weight: Any = None) -> tuple[Tensor, Tensor | None]:
    """Each edge once in each direction, with no self loops, and its weight if there are any."""
    matrix = adjacency(edge_index, num_nodes, edge_weight)
    pairs = torch.stack([matrix.rows(), matrix.columns])
    keep = pairs[0] != pairs[1]
    return pairs[:, keep], None if edge_weight is None else matrix.weights[keep].float()


def explicit(edge_index: Tensor, weight: Tensor, num_nodes: int) -> Csr:
    """The matrix with exactly these entries, less its zeros. It shares no memory with them."""
    keys = edge_index[0] * num_nodes + edge_index[1]
    if not (keys[1:] > keys[:-1]).all():
        keys, order = keys.sort()
        repeated = (keys[1:] == keys[:-1]).nonzero()
        if len(repeated):
            pair = tuple(edge_index[:, order[repeated[0, 0]]].tolist())
            raise ValueError(f"edge_index has the repeated pair {pair}, but each pair can have only one weight")
        edge_index, weight = edge_index[:, order], weight[order]
    if not weight.all():
        edge_index, weight = edge_index[:, weight > 0], weight[weight > 0]
    return Csr.from_sorted(edge_index[0], edge_index[1], weight.clone(), num_nodes)


def matrix_entries(matrix: Any) -> tuple[Tensor, Tensor, int]:
    """The checked edge_index and weight of a SciPy, torch or NumPy matrix, and its size. Repeated entries add up."""
    if hasattr(matrix, "tocsr"):
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        entries = rows.tocoo()
        edge_index = torch.stack([torch.from_numpy(entries.row), torch.from_numpy(entries.col)]).long()
        weight = torch.from_numpy(entries.data)
    else:
        matrix = checks.as_tensor("matrix", matrix)
        checks.constant("matrix", matrix)
        entries = matrix.cpu().to_sparse_coo().coalesce()
        edge_index, weight = entries.indices(), entries.values()
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square, but has shape {list(matrix.shape)}")
    num_nodes = check_num_nodes(matrix.shape[0])
    edge_index = check_edge_index(edge_index, num_nodes)
    weight = weight.to(weight_dtype(weight))
    invalid = (~((weight >= 0) & (weight < torch.inf))).nonzero()
    if len(invalid):
        place, value = edge_index[:, invalid[0, 0]].tolist(), weight[invalid[0, 0]].item()
        raise ValueError(f"matrix{place} is {value}, but a weight must be finite and not negative")
    return edge_index, weight, num_nodes
