"""The named data sets: where each comes from, how it is read, and what it must hold."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fastfair._runtime import checks
from fastfair.datasets.download import DataError, Download, download, remove
from fastfair.datasets.readers import NodeFile, read_arxiv, read_cora
from fastfair.datasets.synthetic import synthetic

_GITHUB = "https://raw.githubusercontent.com"
_GUIDE = f"{_GITHUB}/weihaosong/GUIDE/f79d3b58b8d9430ab0e11e57fc391521b9b47220/dataset"
_NIFTY = f"{_GITHUB}/chirag126/nifty/6c270c5ec736c5138d455609112cf6dfcc63dcca/dataset"
_FAIRGNN = f"{_GITHUB}/EnyanDai/FairGNN/13cdca7627d7779a2396299cdc8edd3a790db7cc/dataset"
_PLANETOID = f"{_GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"

_SHA256 = {
    "Cora/raw/ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "Cora/raw/ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "Cora/raw/ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "Cora/raw/ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "Cora/raw/ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "Cora/raw/ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "Cora/raw/ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
    "Cora/raw/ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
    "bail/bail.csv": "11a7c62be2b7aed7cb069624789755d5f57acc8b69580564e2401b084e2d5faf",
    "bail/bail_edges.txt": "c43049fb5d9a0a994fcf4931fb34838716e4bf40e4ae30b9e504d9f4362ca0fe",
    "credit/credit.csv": "5d7a93f25a09dd1648c78b5e0c6a883ca832ee88259d89dfe1062e8c848bfe5d",
    "credit/credit_edges.txt": "61943da7a807a6347092a7f0e822cdde581555b2d5ab6e81a30a1964c67917fb",
    "german/german.csv": "49cc549b1ca3f1650e3bdcd8cfce62313c763abfbcbf785d32b07fb76ae078ca",
    "german/german_edges.txt": "404d107384e05a14ce9befe04a710d7df0a7492095569dc35ffb5d47742ee300",
    "income/income.csv": "eba651aa5919a361985a5971f59acdd95ff022254493a505f8b4fe74008deb82",
    "income/income_edges.txt": "4922cf9b602a0099a89dca6ad9186f39121d0d09859686900cdfaf1f6c8e1a8a",
}


@dataclass(frozen=True)
class Dataset:
    sources: tuple[Download, ...]
    read: Callable[..., Any]
    #: Nodes, features, and entries of the symmetrised A + I.
    counts: tuple[int, int, int]
    pickled: bool = False


def _files(base: str, *paths: str) -> tuple[Download, ...]:
    return tuple(Download(path, f"{base}/{path.removeprefix('Cora/raw/')}", _SHA256.get(path)) for path in paths)


_CREDIT = NodeFile("NoDefaultNextMonth", "Age", 6000, drop=("Single",))
CATALOG = {
    "credit": Dataset(_files(_GUIDE, "credit/credit.csv", "credit/credit_edges.txt"), _CREDIT, (30_000, 13, 304_754)),
    "credit-dense": Dataset(
        _files(_GUIDE, "credit/credit.csv", "credit/credit_edges.txt.zip"), _CREDIT, (30_000, 13, 2_873_716)
    ),
    "income": Dataset(
        _files(_GUIDE, "income/income.csv", "income/income_edges.txt"),
        NodeFile("income", "race", 3000),
        (14_821, 14, 100_483),
    ),
    "recidivism": Dataset(
        _files(_NIFTY, "bail/bail.csv", "bail/bail_edges.txt"), NodeFile("RECID", "WHITE", 1000), (18_876, 18, 642_616)
    ),
    "german": Dataset(
        _files(_NIFTY, "german/german.csv", "german/german_edges.txt"),
        NodeFile("GoodCustomer", "Gender", 100, drop=("OtherLoansAtStore", "PurposeOfLoan"), scale=False),
        (1_000, 27, 44_484),
    ),
    "pokec-n": Dataset(
        _files(_FAIRGNN, "pokec/region_job_2.csv", "pokec/region_job_2_relationship.txt"),
        NodeFile("I_am_working_in_field", "AGE", 10_000, scale=False, node_name="user_id", group_cut=40),
        (66_569, 266, 1_100_663),
    ),
    "cora": Dataset(
        _files(_PLANETOID, *(path for path in _SHA256 if path.startswith("Cora/"))),
        read_cora,
        (2_708, 1_433, 13_264),
        pickled=True,
    ),
    "ogbn-arxiv": Dataset(
        (Download("ogbn_arxiv", "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip", folder="arxiv"),),
        read_arxiv,
        (169_343, 128, 2_484_941),
    ),
}
NAMES = (*CATALOG, "synthetic")


def canonical_name(name: str) -> str:
    name = str(name).lower().replace("_", "-")
    return checks.one_of("the data set's name", "recidivism" if name == "bail" else name, NAMES)


def load(name: str, root: str | os.PathLike[str] | None = None, drop_group: bool = False) -> Any:
    """A data set, as a PyG `Data` with x, edge_index, y, group, train_mask, val_mask and test_mask.

    Args:
        name: One of `NAMES`.
        root: Where its files are, or are downloaded to. It defaults to $FASTFAIR_DATA, and then to the user's cache.
        drop_group: Whether to leave the group's column out of the features, which the papers do not.

    Example:
        >>> ff.datasets.load("synthetic").x.shape
        torch.Size([3000, 12])
    """
    name = canonical_name(name)
    if name == "synthetic":
        return synthetic()
    folder = Path(root or os.environ.get("FASTFAIR_DATA") or _cache_folder()).expanduser()
    dataset = CATALOG[name]
    missing = [source for source in dataset.sources if not (folder / source.path).exists()]
    fetched = []
    try:
        for source in missing:
            download(source, folder)
            fetched.append(source)
        data = _read(name, dataset, folder)
    except BaseException:
        # A download with no checksum is known to be right only once the counts agree.
        for source in fetched:
            if source.sha256 is None:
                remove(source, folder)
        raise
    if drop_group and "group_column" in data:
        del data.feature_names[data.group_column]
        data.x = data.x[:, torch.arange(data.num_features) != data.pop("group_column")]
    return data


def _read(name: str, dataset: Dataset, root: Path) -> Any:
    try:
        for source in dataset.sources if dataset.pickled else ():
            # Unpickling runs code, so only the published bytes will do.
            if hashlib.sha256((root / source.path).read_bytes()).hexdigest() != source.sha256:
                raise ValueError(f"{source.path} has the wrong checksum")
        data = dataset.read(*(root / source.path for source in dataset.sources))
        checks.finite("x", data.x)
        counts = data.num_nodes, data.num_features, data.num_edges + data.num_nodes
        if counts != dataset.counts:
            raise ValueError(f"they give {counts} nodes, features and adjacency entries, not {dataset.counts}")
    except (OSError, EOFError, ValueError, TypeError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        advice = ", and ".join(source.advice(root) for source in dataset.sources)
        raise DataError(f"the files of {name} are not the published ones: {error}\nTo go on, {advice}") from error
    return data


def _cache_folder() -> Path:
    import pooch

    return pooch.os_cache("fastfair")
