"""Real data that neither paper used, and rivals from other libraries, for checking defaults."""

import os
import runpy
from functools import cache
from pathlib import Path

import torch
from torch_geometric.nn import models

import fastfair as ff

FOLDER = Path(os.environ.get("FASTFAIR_PANEL", Path(__file__).resolve().parents[2] / "shared/data"))
GRAPHS = ("nba", "citeseer", "photo", "twitch-en", "oklahoma97")
ADULT = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,capital-gain,"
    "capital-loss,hours-per-week,native-country,income"
)
TABLES = {
    "adult": ("adult.data.xz", {"columns": ADULT, "label": "income", "group": "sex"}),
    "compas": (
        "compas.csv.xz",
        {"label": "two_year_recid", "group": "race", "ignore": ["is_recid", "decile_score", "score_text"]},
    ),
    "attrition": ("attrition.xlsx", {"label": "Attrition", "group": "Gender", "id": "EmployeeNumber"}),
}


@cache
def load(name):
    if name in TABLES:
        return ff.datasets.read(FOLDER / "panel" / TABLES[name][0], **TABLES[name][1])
    return runpy.run_path(str(FOLDER / "panel.py"))["graph"](name) if name in GRAPHS else ff.datasets.load(name)


def stock_logits(train, data, model="GCN", width=64, seed=0):
    """PyG's own two-layer model in a plain loop on `train`, kept at its best on the validation nodes of `data`."""
    torch.manual_seed(seed)
    classes = int(data.y.max()) + 1
    network = getattr(models, model)(data.num_features, width, 2, classes, dropout=0.5)
    optimizer = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-4)
    wide = data.x.abs().amax(0) > 10
    shift, scale = data.x.mean(0) * wide, data.x.std(0).where(wide, 1)
    nodes = getattr(train, "train_mask", train.y >= 0) & (train.y >= 0)
    validation, best, kept = data.val_mask & (data.y >= 0), -1, None

    def run(graph):
        weights = {"edge_weight": graph.edge_weight} if network.supports_edge_weight else {}
        return network((graph.x - shift) / scale, graph.edge_index, **weights)

    for step in range(1, 201):
        network.train().zero_grad()
        torch.nn.functional.cross_entropy(run(train)[nodes], train.y[nodes]).backward()
        optimizer.step()
        if step % 20 == 0:
            with torch.no_grad():
                network.eval()
                logits = run(data)
            if (score := quality(logits[validation], data.y[validation])) > best:
                best, kept = score, logits
    return kept


def quality(logits, y):
    """By scikit-learn: AUC for two classes, and otherwise accuracy."""
    from sklearn.metrics import accuracy_score, roc_auc_score

    logits = logits.diff()[:, 0] if logits.dim() == 2 and logits.shape[1] == 2 else logits
    return roc_auc_score(y, logits) if logits.dim() == 1 else accuracy_score(y, logits.argmax(1))
