"""A user's own module, as a backbone."""

import copy
import inspect
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from fastfair.nn.backbones import Backbone
from fastfair.nn.graph import Graph


class UserBackbone(Backbone):
    """Calls `module(x, edge_index)`, with any of `edge_weight`, `edge_attr` and `edge_type` that it takes."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self._takes = set(inspect.signature(module.forward).parameters)
        # PyG's attention layers take edge_attr in any case, but can use it only with an edge_dim.
        if {part.edge_dim for part in module.modules() if hasattr(part, "edge_dim")} == {None}:
            self._takes.discard("edge_attr")

    @torch.no_grad()
    def width(self, graph: Graph) -> int:
        """Found by running the module, which also sizes its lazy layers."""
        return self.eval()(graph).shape[1]

    def forward(self, graph: Graph) -> Tensor:
        if _last_seen.get(self, lambda: None)() is not graph.x:
            _last_seen[self] = weakref.ref(graph.x)
            # PyG's layers with cached=True would go on using the last graph.
            for part in self.module.modules():
                vars(part).update({name: None for name in vars(part) if name.startswith("_cached_")})
        edge_index, fields = graph.edges()
        embeddings = self.module(graph.x, edge_index, **{name: fields[name] for name in self._takes & fields.keys()})
        if not isinstance(embeddings, Tensor) or embeddings.dim() not in (1, 2) or len(embeddings) != len(graph.x):
            found = f"shape {list(embeddings.shape)}" if isinstance(embeddings, Tensor) else type(embeddings).__name__
            raise ValueError(f"backbone must return embeddings of shape [{len(graph.x)}, d], but returned {found}")
        return graph.wanted(embeddings.reshape(len(graph.x), -1))


_last_seen: weakref.WeakKeyDictionary[Module, Any] = weakref.WeakKeyDictionary()


@torch.no_grad()
def redraw(module: Module) -> None:
    """Each layer draws new parameters. Frozen ones stay as they are."""
    frozen = [(parameter, parameter.clone()) for parameter in module.parameters() if not parameter.requires_grad]
    for part in reversed(list(module.modules())):
        if reset := getattr(part, "reset_parameters", None):
            reset()
    for parameter, value in frozen:
        parameter.copy_(value)


def fingerprint(module: Module, graph: Graph) -> tuple[list[Any], list[Tensor]]:
    """What tells a module from another that would train otherwise: its settings, and what it computes."""
    plain = (bool, int, float, str, type(None))
    settings = [
        [
            type(part).__qualname__,
            {name: x for name, x in vars(part).items() if isinstance(x, plain) and name != "training"},
        ]
        for part in module.modules()
    ]
    # On the CPU, where the same input gives the same bits.
    probe, (edge_index, fields) = UserBackbone(copy.deepcopy(module).cpu()), graph.edges()
    graph = Graph(graph.x.cpu(), edge_index.cpu(), **{name: value.cpu() for name, value in fields.items()})
    with torch.random.fork_rng([]):
        outputs = [probe.train(mode)(graph) for mode in (False, True)]
    trained = [parameter for parameter in probe.parameters() if parameter.requires_grad]
    reached = torch.autograd.grad(outputs[1].sum(), trained, allow_unused=True) if outputs[1].requires_grad else ()
    return [settings, [gradient is None for gradient in reached]], outputs
