from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch_geometric.data import Data
from torch_geometric.nn.models import GraphSAGE

import fastfair as ff
from fastfair._runtime import archive, files
from fastfair.methods import METHODS
from fastfair.training import checkpoint

RELEASED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("backbone", ["gcn", "gin", "jk"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
def test_a_model_comes_back_whole(data, tmp_path, method, backbone):
    data.x *= 100
    sim = ff.Similarity.from_graph(data.edge_index, 600, metric="jaccard", top_k=7)
    stages = {"init_epochs": 3} if method in ("guide", "graphgini") else {}
    model = METHODS[method](backbone=backbone, epochs=4, hidden_channels=8, **stages).fit(data, sim)
    ff.save(model, tmp_path / "model")
    loaded = ff.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert torch.equal(loaded.predict(data), model.predict(data))
    assert loaded._export()[0] == model._export()[0]
    torch.testing.assert_close(loaded.history, model.history)


def test_a_model_on_your_own_backbone_needs_one_like_it(data, tmp_path):
    model = ff.GUIDE(GraphSAGE(12, 7, 1), init_epochs=3, epochs=3).fit(data)
    ff.save(model, tmp_path / "model")
    assert torch.equal(ff.load(tmp_path / "model", GraphSAGE(12, 7, 1)).predict(data), model.predict(data))
    for backbone, message in ((None, "backbone=module"), (GraphSAGE(12, 5, 1), "not like the module")):
        with pytest.raises(ValueError, match=message):
            ff.load(tmp_path / "model", backbone)


@pytest.mark.parametrize("structure", [True, False])
def test_a_graph_comes_back_whole(data, tmp_path, structure):
    small = ff.condense(data, 10, epochs=np.int64(1), structure=structure)
    ff.save(small, tmp_path / "new/graph")
    loaded = ff.load(tmp_path / "new/graph").to_dict()
    assert loaded.pop("settings") == small.pop("settings")
    torch.testing.assert_close(loaded, small.to_dict(), rtol=0, atol=0)


def test_files_of_format_version_1_still_open():
    graph, model = ff.load(RELEASED / "graph-1.safetensors"), ff.load(RELEASED / "guide-1.safetensors")
    assert (graph.num_nodes, graph.settings["method"]) == (6, "gcond")
    torch.testing.assert_close(model.predict(graph), graph.guide_logits)


def test_a_failed_write_keeps_the_old_file(data, tmp_path, monkeypatch):
    ff.save(data, tmp_path / "graph")
    before = (tmp_path / "graph").read_bytes()

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        ff.save(data, tmp_path / "graph")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"graph": before}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-9], "truncated"),
        (lambda whole: b"", "truncated"),
        (lambda whole: b"PK\x03\x04" + whole, "not a fastfair file"),
        (lambda whole: whole[:-2] + b"\x07\x07", "damaged"),
        (lambda whole: safetensors.torch.save({"x": torch.ones(1)}), "not saved by fastfair"),
        (lambda whole: whole.replace(b'"format_version":"2"', b'"format_version":"9"'), "version 9.*Upgrade"),
    ],
)
def test_a_bad_file_is_named(data, tmp_path, damage, message):
    ff.save(data, tmp_path / "graph")
    (tmp_path / "graph").write_bytes(damage((tmp_path / "graph").read_bytes()))
    with pytest.raises(ValueError, match=f"graph .*{message}"):
        ff.load(tmp_path / "graph")


def guide(data, **options):
    return (
        ff.GUIDE(GraphSAGE(12, 8, 2, dropout=0.5, norm="batch"), init_epochs=60, epochs=120)
        .fit(data, **options)
        .predict(data)
    )


def fair(data, **options):
    return ff.FairClassifier(None, epochs=120).fit(data, **options).predict(data)


def nifty(data, **options):
    return ff.NIFTY(epochs=70).fit(data, **options).predict(data)


def gcare(data, **options):
    small = ff.condense(data, 10, epochs=13, outer_steps=3, adjacency_channels=8, **options)
    return torch.cat([small.x.flatten(), small.edge_weight, torch.tensor(small.settings["distances"])])


@pytest.mark.parametrize(
    ("run", "stop"),
    [
        (guide, ("backbone", 50)),
        (guide, ("fairness", 100)),
        (fair, ("backbone", 50)),
        (nifty, ("backbone", 50)),
        (gcare, ("matching", 11)),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(data, tmp_path, monkeypatch, run, stop):
    def again(data, **options):
        torch.manual_seed(0)
        return run(data, **options)

    def interrupt(stage, done, total):
        if (stage, done) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        again(data, progress=interrupt, checkpoint=tmp_path)
    assert all(archive.read(path)[0]["kind"] == "checkpoint" for path in tmp_path.iterdir())
    seen = []
    resumed = again(data, progress=lambda *step: seen.append(step), checkpoint=tmp_path)
    assert seen[0][0] == stop[0]
    assert seen[0][1] > stop[1]
    assert torch.equal(resumed, again(data))
    data.x[0, 0] += 1
    assert torch.equal(again(data, checkpoint=tmp_path), again(data))


SHARED = Path(__file__).resolve().parents[2] / "shared/released/format-1"


@pytest.mark.filterwarnings("ignore:This model was saved")
@pytest.mark.parametrize("path", sorted(SHARED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_a_released_file_predicts_as_recorded_and_can_be_saved_again(path, tmp_path):
    backbone = GraphSAGE(5, 8, 2) if "own" in path.stem else None
    ff.save(ff.load(path, backbone), tmp_path / "again")
    for loaded in (ff.load(path, backbone), ff.load(tmp_path / "again", backbone)):
        if isinstance(loaded, Data):
            found = torch.cat([loaded[name].flatten().double() for name in ("x", "y", "edge_index", "edge_weight")])
        elif "table" in path.stem:
            found = loaded.predict(ff.datasets.read(SHARED / "table.csv", like=loaded))
            with pytest.warns(UserWarning, match="depends on the other rows in its batch. Refit"):
                ff.load(path)
        else:
            found = loaded.predict(
                Data(**{name: torch.from_numpy(x) for name, x in np.load(SHARED / "input.npz").items()})
            )
        np.testing.assert_allclose(found, np.load(SHARED / "expected.npz")[path.stem], atol=0.002)


def test_the_checksum_covers_the_names_of_tensors(data, tmp_path):
    ff.save(data, tmp_path / "graph")
    (tmp_path / "graph").write_bytes((tmp_path / "graph").read_bytes().replace(b'"group"', b'"grouq"'))
    with pytest.raises(ValueError, match="damaged"):
        ff.load(tmp_path / "graph")


def test_node_names_stay_out_of_the_header(data, tmp_path):
    data.node_names = [f"{node:0>200}é" for node in range(600)]
    ff.save(data, tmp_path / "graph")
    assert int.from_bytes((tmp_path / "graph").read_bytes()[:8], "little") < 2000
    assert ff.load(tmp_path / "graph").node_names == data.node_names


def test_what_a_killed_write_left_goes_but_a_live_one_stays(data, tmp_path):
    (tmp_path / ".writing-killed").mkdir()
    (tmp_path / ".writing-killed/half").touch()
    with files.replacing(tmp_path / "live") as staged:
        staged.write_text("whole")
        ff.save(data, tmp_path / "graph")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph", "live"]
