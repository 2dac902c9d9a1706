"""The models inside FairClassifier that no gradient trains. Each keeps only tensors, none of them a training row."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastfair.training.task import Task


class Fitted(torch.nn.Module):
    """Has buffers whose shapes are known only once it is fitted or loaded."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.zeros(0))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            setattr(self, name, torch.empty_like(state[prefix + name], device=buffer.device))
        super()._load_from_state_dict(state, prefix, *arguments)


class Trees(Fitted):
    """LightGBM's gradient-boosted trees, kept as the text of its own model format."""

    text: Tensor
    step: Tensor

    def __init__(self) -> None:
        super().__init__("text", "step")

    def fit(self, x: Tensor, task: Task, seed: int) -> None:
        import lightgbm

        self.step = x.std(0).clamp_min(1e-30) / 2048
        classes, labels = task.num_classes, task.labels.cpu().numpy()
        rows, count = self._rounded(x[task.labelled]), len(task.train)
        settings = {
            **({"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}),
            "learning_rate": 0.1,
            "num_leaves": int(np.clip(count**0.5 / 6, 4, 63)),
            "min_data_in_leaf": int(np.clip(count // 20, 2, 20)),
            "lambda_l2": 1.0,
            "feature_fraction_bynode": min(0.5, 64 / x.shape[1]),
            "seed": seed % 2**31,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        train = lightgbm.Dataset(rows[:count], labels[:count])
        validation = [train.create_valid(rows[count:], labels[count:])]
        booster = lightgbm.train(
            settings, train, 500, validation, callbacks=[lightgbm.early_stopping(20, verbose=False)]
        )
        self.text = torch.frombuffer(bytearray(booster.model_to_string(), "utf-8"), dtype=torch.uint8).to(x.device)

    def forward(self, x: Tensor) -> Tensor:
        import lightgbm

        booster = lightgbm.Booster(model_str=self.text.cpu().numpy().tobytes().decode())
        return torch.as_tensor(
            booster.predict(self._rounded(x), raw_score=True, num_threads=torch.get_num_threads())
        ).to(x)

    def _rounded(self, x: Tensor) -> np.ndarray:
        """Trees would split values that differ in the last bit. The offset keeps round numbers off the boundaries."""
        return (x / self.step).add_(0.4142).floor_().cpu().numpy()


_MOST_COLUMNS, _MOST_ROWS, _RANDOM_FEATURES, _RAMPED_COLUMNS, _RAMPS = 128, 20_000, 256, 4, 12


class Ridge(Fitted):
    """A smooth function of a row: ridge regression on its columns, on ramps in them and on random ReLU features.

    It has a closed form, so a small change in the data makes only a small change in it.
    """

    columns: Tensor
    centre: Tensor
    scale: Tensor
    projection: Tensor
    offsets: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__("columns", "centre", "scale", "projection", "offsets", "weights", "bias")

    def fit(self, x: Tensor, targets: Tensor, rows: Tensor) -> None:
        """x is [N, D] and `targets` [N, T]. Each target's penalty is chosen by generalised cross-validation."""
        rows = rows[torch.randperm(len(rows))[:_MOST_ROWS].to(rows.device)]
        x, y = x[rows], targets[rows].double()
        deviation, mean = torch.std_mean(x, 0, correction=0)
        deviation = deviation.where(deviation > 1e-6 * mean.abs(), torch.inf)
        relevance = ((x - mean).T @ (y - y.mean(0)).to(x) / deviation[:, None]).abs().amax(1) / len(x)
        order = relevance.round(decimals=4).argsort(descending=True, stable=True)[:_MOST_COLUMNS]
        self.columns = order.sort().values
        self.centre, self.scale = mean[self.columns].double(), deviation[self.columns].double()
        ramped = torch.searchsorted(self.columns, order[:_RAMPED_COLUMNS]).sort().values.repeat_interleave(_RAMPS)
        random = torch.randn(len(self.columns), _RANDOM_FEATURES).to(y) / len(self.columns) ** 0.5
        self.projection = torch.cat([random, torch.eye(len(self.columns)).to(y)[:, ramped]], 1)
        knots = torch.linspace(-2, 2, _RAMPS).repeat(len(ramped) // _RAMPS)
        self.offsets = torch.cat([torch.randn(_RANDOM_FEATURES) / 2, knots]).to(y)
        features = self._features(x)
        centre, y, self.bias = features.mean(0), y - y.mean(0), y.mean(0)
        variances, directions = torch.linalg.eigh(features.sub_(centre).T @ features)
        along, penalties = directions.T @ (features.T @ y), len(x) * torch.logspace(-4, 3, 15).to(y)[:, None]
        gains = 1 / (variances + penalties)
        errors = y.square().sum(0) - (gains * (2 - gains * variances)) @ along.square()
        best = (errors / (len(x) - 1 - 1.4 * (gains * variances).sum(1, keepdim=True)).clamp_min(1e-3).square()).argmin(
            0
        )
        self.weights = directions @ (gains[best].T * along)
        self.bias = self.bias - centre @ self.weights

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([torch.addmm(self.bias, self._features(part), self.weights) for part in x.split(2048)])

    def _features(self, x: Tensor) -> Tensor:
        standard = ((x[:, self.columns] - self.centre) / self.scale).clamp_(-5, 5)
        return torch.cat([standard, torch.addmm(self.offsets, standard, self.projection).relu_()], 1)
