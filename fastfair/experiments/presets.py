"""Settings for the named data sets, each with its source."""

from typing import Any


def _matching(feature_rate: float, adjacency_rate: float, outer: int, inner: int, epochs: int) -> dict[str, Any]:
    rates = {"feature_rate": feature_rate, "adjacency_rate": adjacency_rate}
    return rates | {"outer_steps": outer, "inner_steps": inner, "epochs": epochs}


# GUIDE's paper leaves Pokec-n's features unscaled and its classes unbalanced.
_POKEC = {"scale_features": False, "balance_classes": False}
# The papers' model here is Â²·MLP(X), with sampling. Ours is MLP(Â²X).
_ARXIV = {"upstream": "mlp", "adjacency_channels": 256}

# Mao et al., 2023.
_BUDGETS = {"cora": 35, "ogbn-arxiv": 90, "credit-dense": 120, "recidivism": 200}

_PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    # Song et al., KDD 2022.
    "guide": {
        "credit": {"alpha": 5e-6, "beta": 1.0},
        "income": {"alpha": 1e-7, "beta": 0.25},
        "pokec-n": {"alpha": 2.5e-7, "beta": 0.05} | _POKEC,
    },
    "vanilla": {"pokec-n": _POKEC},
    # Jin et al., ICLR 2022. The epochs on Cora, and the last two rows, were chosen on validation nodes.
    "gcond": {
        "cora": _matching(1e-4, 1e-4, 20, 15, 200),
        "ogbn-arxiv": _matching(0.01, 0.01, 20, 3, 1000) | _ARXIV,
        "credit-dense": _matching(0.01, 0.01, 20, 10, 50),
        "recidivism": _matching(0.01, 0.01, 20, 10, 50),
    },
    # Jin et al., KDD 2022. The rates on Cora were chosen on validation nodes.
    "doscond": {
        "cora": _matching(1e-5, 1e-3, 5, 0, 600),
        "ogbn-arxiv": _matching(0.01, 0.02, 5, 0, 1000) | _ARXIV,
    },
    "evaluate": {"ogbn-arxiv": {"weight_decay": 0.0}},
}


def preset(method: str, dataset: str | None) -> dict[str, Any]:
    """The method's keyword arguments for a named data set. They are empty where its defaults apply."""
    return dict(_PRESETS.get(method, {}).get(dataset or "", {}))


def usual_budget(dataset: str | None, data: Any) -> int:
    """The paper's number of nodes, or else 1% of them within 20 to 100, and two for each class if there is room."""
    classes = len(data.y[data.train_mask].unique())
    return _BUDGETS.get(dataset or "", min(max(min(data.num_nodes // 100, 100), 20, 2 * classes), data.num_nodes))
