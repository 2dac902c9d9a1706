from typing import Any

#: What a model's scores can be.
KINDS = ("logit", "probability", "rank", "decision", "value", "embedding")
# As on a PyG `Data`, these are None when they are not set.
_USUAL = ("x", "y", "edge_index", "edge_weight")


class Fields(dict[str, Any]):
    """What a PyG `Data` holds, without the seconds that importing PyG takes."""

    def __getattr__(self, name: str) -> Any:
        if name in self or name in _USUAL:
            return self.get(name)
        raise AttributeError(f"data has no {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        self.pop(name, None) if value is None else self.update({name: value})

    def to_data(self) -> Any:
        from torch_geometric.data import Data

        return Data(**self)
