"""Reads each publisher's files as their papers prepare them."""

import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fastfair.datasets.fields import Fields
from fastfair.datasets.groups import degree_groups
from fastfair.datasets.splits import MASKS, as_mask, published_split
from fastfair.similarity.edges import undirected


@dataclass(frozen=True)
class NodeFile:
    """A CSV file of nodes, beside a text file of edges."""

    label: str
    group: str
    budget: int
    drop: tuple[str, ...] = ()
    scale: bool = True
    #: The column by which the edge file names nodes, if not by their row.
    node_name: str | None = None
    #: The least value of the group column that is in group 1.
    group_cut: float = 1

    def __call__(self, nodes_file: Path, edges_file: Path) -> Any:
        table = pd.read_csv(nodes_file)
        if not pd.api.types.is_numeric_dtype(table[self.group]):
            table[self.group] = table[self.group].map({"Male": 0, "Female": 1})
        pairs = _read_pairs(edges_file)
        if self.node_name:
            pairs = pd.Index(table.pop(self.node_name)).get_indexer(pairs.ravel()).reshape(pairs.shape)
        # Pokec-n's -1 means unlabelled, and German's means a bad customer.
        y = torch.tensor(table.pop(self.label).to_numpy()).long().clamp(-1 if self.node_name else 0, 1)
        table = table.drop(columns=list(self.drop))
        x = torch.tensor(table.to_numpy(np.float64 if self.scale else np.float32)).contiguous()
        column = table.columns.get_loc(self.group)
        group = (x[:, column] >= self.group_cut).long()
        if self.scale:
            low, high = x.aminmax(dim=0)
            x = 2 * (x - low) / (high - low) - 1
            x[:, column] = group
        edge_index = undirected(pairs.T, len(x))[0]
        masks = published_split(y, self.budget)
        return Fields(
            x=x.float(),
            edge_index=edge_index,
            y=y,
            group=group,
            **masks,
            group_column=column,
            feature_names=list(table),
        ).to_data()


def _read_pairs(path: Path) -> np.ndarray:
    if path.suffix != ".zip":
        return np.loadtxt(path, ndmin=2).astype(np.int64)
    with zipfile.ZipFile(path) as archive, archive.open(path.stem) as file:
        return np.loadtxt(file, ndmin=2).astype(np.int64)


def read_cora(*files: Path) -> Any:
    from torch_geometric.io import read_planetoid_data

    # The files were pickled by a SciPy and a NumPy whose names are deprecated.
    with warnings.catch_warnings(action="ignore"):
        data = read_planetoid_data(str(files[0].parent), "cora")
    data.x = data.x / data.x.sum(1, keepdim=True)
    data.edge_index = undirected(data.edge_index, data.num_nodes)[0]
    data.group = degree_groups(data.edge_index, data.num_nodes, [data[name] for name in MASKS], 3)
    return data


def read_ogb(folder: Path) -> Any:
    """An OGB node-classification graph, exactly as stored, with its split by time."""

    def read(name: str, dtype: type = np.int64) -> Tensor:
        return torch.from_numpy(np.loadtxt(folder / f"{name}.csv.gz", dtype, delimiter=",", ndmin=2))

    x = read("raw/node-feat", np.float32)
    splits = zip(MASKS, ("train", "valid", "test"), strict=True)
    masks = {mask: as_mask(read(f"split/time/{name}")[:, 0], len(x)) for mask, name in splits}
    return Fields(x=x, edge_index=read("raw/edge").T, y=read("raw/node-label")[:, 0], **masks).to_data()


def read_arxiv(folder: Path) -> Any:
    data = read_ogb(folder)
    deviation, mean = torch.std_mean(data.x[data.train_mask], 0, correction=0)
    data.x = (data.x - mean) / deviation
    data.edge_index = undirected(data.edge_index, data.num_nodes)[0]
    data.group = degree_groups(data.edge_index, data.num_nodes, [data[name] for name in MASKS], 5.5)
    return data
