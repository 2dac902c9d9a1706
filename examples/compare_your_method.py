"""Your own method beside GUIDE and FairClassifier, as a page and a LaTeX table."""

import torch
from sklearn.ensemble import RandomForestClassifier

import fastfair as ff


class Forest:
    """Anything with fit(data, sim), and a predict(data, sim) that gives logits."""

    def __init__(self, seed):
        self.trees = RandomForestClassifier(50, min_samples_leaf=5, random_state=seed)

    def fit(self, data, sim):
        self.trees.fit(data.x[data.train_mask], data.y[data.train_mask])
        return self

    def predict(self, data, sim):
        return torch.from_numpy(self.trees.predict_proba(data.x)[:, 1]).logit(1e-3)


data = ff.datasets.synthetic(800)  # your own PyG Data, with y and group
result = ff.compare({"Forest": Forest, "GUIDE": ff.GUIDE, "FairClassifier": ff.FairClassifier}, data, seeds=3)
print(result)
result.to_html("comparison.html")
result.to_latex("comparison.tex")
