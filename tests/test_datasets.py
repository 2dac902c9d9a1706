import dataclasses
import functools
import gzip
import hashlib
import http.server
import shutil
import sys
import threading
import time

import numpy as np
import pytest
import torch

import fastfair as ff
from fastfair.datasets import catalog, download, readers
from fastfair.datasets.splits import MASKS

# Nodes, features, entries of A and of S, and the sizes of the splits.
COUNTS = {
    "credit": (30_000, 13, 304_754, 1_687_444, [6000, 7500, 7500]),
    "credit-dense": (30_000, 13, 2_873_716, 25_578_388, [6000, 7500, 7500]),
    "income": (14_821, 14, 100_483, 1_997_641, [3000, 3705, 3706]),
    "bail": (18_876, 18, 642_616, 34_691_610, [1000, 4719, 4719]),
    "german": (1000, 27, 44_484, 526_982, [100, 250, 250]),
    "pokec-n": (66_569, 266, 1_100_663, 32_837_463, [4398, 2199, 2200]),
    "cora": (2708, 1433, 13_264, 99_596, [140, 500, 1000]),
    "ogbn-arxiv": (169_343, 128, 2_484_941, 590_195_053, [90_941, 29_799, 48_603]),
}
TRAIN_AND_TEST_GROUPS = {
    "credit": [[5422, 578], [6811, 689]],
    "credit-dense": [[5422, 578], [6811, 689]],
    "bail": [[477, 523], [2303, 2416]],
    "cora": [[71, 48, 21], [400, 348, 252]],
    "ogbn-arxiv": [[25134, 16597, 18607, 17183, 13420], [11576, 10557, 10111, 9330, 7029]],
}


@pytest.mark.parametrize("name", COUNTS)
def test_published_counts(data_root, name):
    data = ff.datasets.load(name)
    sim = ff.Similarity.from_graph(data.edge_index, data.num_nodes)
    splits = [int(data[mask].sum()) for mask in MASKS]
    assert (data.num_nodes, data.num_features, data.num_edges + data.num_nodes, sim.nnz, splits) == COUNTS[name]
    if name in TRAIN_AND_TEST_GROUPS:
        groups = [data.group[mask].bincount().tolist() for mask in (data.train_mask, data.test_mask)]
        assert groups == TRAIN_AND_TEST_GROUPS[name]
        assert data.group.max() + 1 == len(groups[0])


def test_scaling_and_dropping_the_group(data_root):
    data, hidden = ff.datasets.load("credit"), ff.datasets.load("credit", drop_group=True)
    assert torch.equal(data.x[:, 1], data.group.float())
    assert torch.equal(hidden.x, data.x[:, [0, *range(2, 13)]])
    assert (hidden.x.amin(0).tolist(), hidden.x.amax(0).tolist()) == ([-1] * 12, [1] * 12)
    torch.testing.assert_close(ff.datasets.load("cora").x.sum(1), torch.ones(2708))


def test_the_synthetic_graph_is_seeded():
    first, second, other = ff.datasets.load("synthetic"), ff.datasets.synthetic(), ff.datasets.synthetic(seed=1)
    assert all(torch.equal(first[key], second[key]) for key in first.to_dict())
    assert not torch.equal(first.x, other.x)


def write_ogb(folder):
    rng = np.random.default_rng(0)
    tables = {
        "raw/edge": rng.integers(9, size=(20, 2)),
        "raw/node-feat": rng.normal(size=(9, 4)),
        "raw/node-label": rng.integers(3, size=9),
        "raw/node_year": np.arange(9),
        "raw/num-node-list": [9],
        "raw/num-edge-list": [20],
        "split/time/train": [0, 3, 4, 8],
        "split/time/valid": [1, 7],
        "split/time/test": [2, 5, 6],
    }
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(folder / f"{name}.csv.gz", "wt") as file:
            np.savetxt(file, table, "%.6f" if "feat" in name else "%d", ",")
    (folder / "RELEASE_v1.txt").touch()
    (folder / "processed").mkdir()


def test_the_ogb_reader_against_ogbs_own(tmp_path, monkeypatch):
    # Otherwise importing ogb asks the network for its latest version.
    monkeypatch.setitem(sys.modules, "outdated", None)
    ogb = pytest.importorskip("ogb.nodeproppred")
    from fastfair.datasets.standard import with_labels

    write_ogb(tmp_path / "ogbn_arxiv")
    ours, theirs = (
        readers.read_ogb(tmp_path / "ogbn_arxiv"),
        with_labels(ogb.NodePropPredDataset("ogbn-arxiv", tmp_path)),
    )
    for key in ("x", "edge_index", "y", *MASKS):
        torch.testing.assert_close(ours[key], theirs[key])


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "stall" in self.path:
            return time.sleep(1)
        if "cut" in self.path:
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            return self.wfile.write(b"0 1\n")
        super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves a four-node data set on loopback, as "german"."""
    served = tmp_path / "served"
    served.mkdir()
    (served / "nodes.csv").write_text("y,g,a\n0,0,1\n1,0,2\n0,1,3\n1,1,4\n")
    (served / "edges.txt").write_text("0.0e+00 1.0e+00\n2 3\n")
    (served / "page.html").write_text("<html>Sign in</html>")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(download, "TIMEOUT", 0.3)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url = f"http://127.0.0.1:{server.server_port}"

    def publish(edges="edges.txt", sha256=None):
        checksum = hashlib.sha256((served / "nodes.csv").read_bytes()).hexdigest()
        sources = (
            download.Download("t/nodes.csv", f"{url}/nodes.csv", checksum),
            download.Download("t/edges.txt", f"{url}/{edges}", sha256),
        )
        monkeypatch.setitem(
            catalog.CATALOG, "german", catalog.Dataset(sources, readers.NodeFile("y", "g", 2), (4, 2, 8))
        )

    publish.url, publish.folder = url, served
    yield publish
    server.shutdown()
    server.server_close()


def files_under(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_a_download_is_kept_and_later_only_read(publish, tmp_path, capsys):
    publish()
    root = tmp_path / "root"
    assert ff.datasets.load("german", root).y.tolist() == [0, 1, 0, 1]
    assert capsys.readouterr().out == ""
    shutil.rmtree(publish.folder)
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    assert ff.datasets.load("german", root).num_edges == 4
    assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before


@pytest.mark.parametrize(
    ("edges", "sha256"),
    [("absent", None), ("stall", None), ("cut", None), ("page.html", None), ("edges.txt", "0" * 64)],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(publish, tmp_path, edges, sha256):
    publish(edges, sha256)
    with pytest.raises(download.DataError, match=f"put {publish.url}/{edges} at .*root/t/edges.txt"):
        ff.datasets.load("german", tmp_path / "root")
    assert files_under(tmp_path / "root") == ["t/nodes.csv"]


def test_an_archive_is_unpacked_under_its_new_name(publish, tmp_path, monkeypatch):
    write_ogb(tmp_path / "arxiv")
    shutil.make_archive(publish.folder / "arxiv", "zip", tmp_path, "arxiv")
    dataset = catalog.CATALOG["ogbn-arxiv"]
    source = dataclasses.replace(dataset.sources[0], url=f"{publish.url}/arxiv.zip")
    counts = 9, 4, readers.read_arxiv(tmp_path / "arxiv").num_edges + 9
    monkeypatch.setitem(catalog.CATALOG, "ogbn-arxiv", dataclasses.replace(dataset, sources=(source,), counts=counts))
    assert ff.datasets.load("ogbn-arxiv", tmp_path / "root").num_nodes == 9
    assert files_under(tmp_path / "root") == [f"ogbn_arxiv/{name}" for name in files_under(tmp_path / "arxiv")]


def test_a_damaged_file_is_refused_and_left_alone(publish, tmp_path):
    publish()
    ff.datasets.load("german", tmp_path / "root")
    (tmp_path / "root/t/edges.txt").write_text("0 1\n")
    with pytest.raises(download.DataError, match=r"not the published ones.*\(4, 2, 6\)"):
        ff.datasets.load("german", tmp_path / "root")
    assert (tmp_path / "root/t/edges.txt").read_text() == "0 1\n"


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'pokec-n'"):
        ff.datasets.load("pokec")
