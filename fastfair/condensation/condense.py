from dataclasses import asdict, fields
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data

from fastfair._runtime import checks, devices
from fastfair._runtime.files import PathLike
from fastfair.condensation.budget import apportion, draw_by_class, node_count
from fastfair.condensation.direct.method import ITERATIONS, Direct
from fastfair.condensation.direct.target import GAPS
from fastfair.condensation.matching import Matcher
from fastfair.condensation.regularizers import REGULARIZERS
from fastfair.condensation.settings import DEFAULTS, RELATIVE_FEATURE_RATE, Settings
from fastfair.condensation.structure import as_edges
from fastfair.condensation.upstream import GCNUpstream, PropagatedUpstream, Upstream, UserUpstream
from fastfair.datasets.groups import follow_degree
from fastfair.datasets.splits import MASKS
from fastfair.datasets.standard import (
    count_classes,
    features,
    home_device,
    labelled_nodes,
    training_inputs,
    with_labels,
)
from fastfair.nn.graph import Graph
from fastfair.nn.scaling import FeatureScaling
from fastfair.ops.group_unfairness import require_two_groups
from fastfair.similarity import edges
from fastfair.training.checkpoint import Checkpoint, run_prefix
from fastfair.training.loop import Progress
from fastfair.training.task import Task

#: The adjacency MLP holds a row for each pair of nodes.
MAX_NODES_WITH_STRUCTURE = 1500


def condense(
    data: Any,
    num_nodes: int | float,
    method: str = "gcond",
    fairness: str | None = "auto",
    fairness_weight: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    *,
    structure: bool = True,
    upstream: str | Module = "sgc",
    device: devices.Device = None,
    progress: Progress | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Data:
    """A graph of `num_nodes` nodes, or of that fraction of all nodes, on which a GNN trains almost as on `data`.

    method: "gcond", "doscond", fastfair's own "direct", or "random" for a subset of the training nodes.
    fairness: "adversarial" for GCARe (Mao et al., 2023), "parity", or None. "auto" is GCARe, except for "random".
        "direct" takes "outcomes" (Δ_SP and Δ_EO), "parity", "accuracy" (Δ_acc) or None, and "auto" is "accuracy"
        for groups by degree and otherwise "outcomes".
    fairness_weight: GCARe's λ, or a factor on the weight of direct's gaps. It is 1 by default. At 0
        the result is exactly the plain method's.
    structure: whether the result has edges.
    upstream: the model whose gradients are matched: "sgc", "mlp" (an MLP on Â²X), "gcn", or your own module.
    checkpoint: a folder, from which an interrupted call goes on to the same result.

    The result has x in the units of `data.x`, y, edge_index, edge_weight (unnormalised, with no self loops) and
    `settings`. docs/condensation.md lists the other settings.
    """
    home, data, device = home_device(data), with_labels(data), devices.resolve(device)
    method, seed = checks.one_of("method", method, (*DEFAULTS, "direct", "random")), checks.whole_number("seed", seed)
    for name in settings:
        checks.one_of("a setting of condense", name, [field.name for field in fields(Settings)])
    train, x = labelled_nodes(data, "train_mask"), features(data)
    sizes = data.y[train].bincount(minlength=count_classes(data))
    counts = apportion(sizes, node_count(num_nodes, data.num_nodes, int(sizes.count_nonzero())))
    fairness = _fairness(fairness, method, data, train)
    record: dict[str, Any] = {"method": method, "seed": seed, "structure": structure, "fairness": fairness}
    scaling = FeatureScaling(x.shape[1])
    if method != "random":
        scaling.fit(x)
    with devices.seeded(seed, device):
        nodes = train[draw_by_class(data.y[train], counts)]
        if method == "random":
            small = _subset(data, nodes, structure, len(train))
        elif method == "direct":
            for name in [*settings, *(["upstream"] if upstream != "sgc" else [])]:
                raise ValueError(f"{name} is a setting of gradient matching, which the direct method does not use")
            task = Task(data, Graph.on(device, scaling(x), data), None, True)
            direct = _direct(task, data, counts, fairness, fairness_weight, epochs, structure)
            small, found = direct.run(progress)
            record |= {"fairness": direct.fairness, "fairness_weight": direct.fairness_weight} | found
            record["epochs"], small = direct.iterations, small.cpu()
        else:
            if structure and len(nodes) > MAX_NODES_WITH_STRUCTURE:
                raise ValueError(
                    f"num_nodes gives {len(nodes):,} nodes, but edges are learned for at most "
                    f"{MAX_NODES_WITH_STRUCTURE:,}. Ask for fewer, or switch structure off."
                )
            graph = Graph.on(device, scaling(x), data)
            given = settings | {"epochs": epochs, "fairness_weight": fairness_weight}
            chosen = _settings(method, given, graph.x, fairness, structure)
            record |= asdict(chosen) | {"upstream": upstream if isinstance(upstream, str) else repr(upstream)}
            model = _upstream(upstream, graph, train.to(device), chosen.hidden_channels, len(sizes))
            matcher = Matcher(_start(graph.x, nodes), data.y[nodes], data.y[train], data.group[train], model, chosen)
            prefix = run_prefix(checkpoint, [record, device.type], [*training_inputs(data), counts, *model.parameters])
            small, record["distances"] = _match(matcher, prefix, progress)
    if method != "random":
        small.x = scaling.undo(small.x)
        small.feature_shift, small.feature_scale = scaling.shift[None], scaling.scale[None]
    small.settings = record
    small.update({name: data[name] for name in ("class_names", "encoding") if name in data})
    return small.to(home)


def _fairness(fairness: str | None, method: str, data: Data, train: Tensor) -> str | None:
    if fairness is None or (fairness == "auto" and method == "random"):
        return None
    fairness = checks.one_of(
        f"fairness for {method}", fairness, ("auto", *(GAPS if method == "direct" else REGULARIZERS))
    )
    if method == "random":
        raise ValueError(f"a random subset is not trained, so it cannot take fairness={fairness!r}")
    # The direct method measures its gaps on all nodes.
    who, group = ("nodes", data.group) if method == "direct" else ("training nodes", data.group[train])
    require_two_groups(group, who, "fairness needs two. Pass fairness=None.")
    return "adversarial" if fairness == "auto" and method != "direct" else fairness


def _direct(
    task: Task, data: Data, counts: Tensor, fairness: str | None, weight: Any, epochs: Any, structure: bool
) -> Direct:
    if fairness == "auto":
        by_degree = follow_degree(data.group, task.graph.adjacency.lengths(), [data[name] for name in MASKS])
        fairness = "accuracy" if by_degree else "outcomes"
    weight = checks.non_negative("fairness_weight", 1 if weight is None else weight)
    return Direct(
        task,
        counts,
        fairness,
        weight,
        checks.whole_number("epochs", ITERATIONS if epochs is None else epochs, 1),
        structure,
    )


def _settings(method: str, given: dict[str, Any], x: Tensor, fairness: str | None, structure: bool) -> Settings:
    derived = {"feature_rate": RELATIVE_FEATURE_RATE * float(x.var(0).mean().sqrt()), "fairness_weight": 1.0}
    chosen: dict[str, Any] = (
        DEFAULTS[method] | derived | {key: value for key, value in given.items() if value is not None}
    )
    return Settings(**chosen, fairness=fairness, structure=structure)


def _upstream(upstream: str | Module, graph: Graph, train: Tensor, width: int, classes: int) -> Upstream:
    if isinstance(upstream, Module):
        return UserUpstream(graph, train, upstream, classes)
    if checks.one_of("upstream", upstream, ("sgc", "mlp", "gcn")) == "gcn":
        return GCNUpstream(graph, train, width, classes)
    return PropagatedUpstream(graph, train, [classes] if upstream == "sgc" else [width, classes])


def _start(x: Tensor, nodes: Tensor) -> Tensor:
    """The real nodes' features. Copies of one node would move as one, so they get a little noise."""
    repeated = torch.bincount(nodes)[nodes] > 1
    return x[nodes] + 0.1 * x.std(0) * (repeated[:, None] * torch.randn(len(nodes), x.shape[1])).to(x)


def _match(matcher: Matcher, prefix: str | None, progress: Progress | None) -> tuple[Data, list[float]]:
    """The graph, and each epoch's mean distance."""
    epochs = matcher.settings.epochs
    distances = matcher.x.new_zeros(epochs)
    checkpoint = Checkpoint(prefix, "matching", [distances, *matcher.state()])
    for epoch in range(checkpoint.restore(), epochs):
        distances[epoch] = matcher.run_epoch(epoch)
        if not distances[epoch].isfinite() or not matcher.x.isfinite().all():
            raise FloatingPointError(f"the matching loss became non-finite at epoch {epoch + 1}. Lower the rates.")
        checkpoint.reached(epoch + 1, epochs)
        if progress:
            progress("matching", epoch + 1, epochs)
    with torch.no_grad():
        adjacency = matcher.adjacency()
    edge_index, weight = as_edges(torch.zeros(0, 0) if adjacency is None else adjacency)
    return Data(
        x=matcher.x.detach(), edge_index=edge_index[:, weight > 0], edge_weight=weight[weight > 0], y=matcher.y
    ).cpu(), distances.tolist()


def _subset(data: Data, nodes: Tensor, structure: bool, available: int) -> Data:
    if len(nodes) > available:
        raise ValueError(
            f"num_nodes gives {len(nodes):,} nodes, but a random subset has only {available:,} to draw from"
        )
    adjacency = edges.adjacency(data.edge_index, data.num_nodes, data.edge_weight)
    rows, entries = adjacency.entries_of(nodes)
    columns = torch.full((data.num_nodes,), -1).index_put_((nodes,), torch.arange(len(nodes)))[
        adjacency.columns[entries]
    ]
    keep = (columns >= 0) & (columns != rows) & structure
    edge_index, weight = torch.stack([rows, columns])[:, keep], adjacency.weights[entries][keep].float()
    return Data(x=data.x[nodes], edge_index=edge_index, edge_weight=weight, y=data.y[nodes])
