import json
import time

import pytest
import torch

import fastfair as ff
from fastfair._runtime import distributed
from tests import ranks

RECIPES = [{}, {"metric": "jaccard"}, {"top_k": 9}]


def loss_and_gradients(recipe, sharded):
    data = ff.datasets.synthetic(500)
    # A hub makes an even split of the rows an uneven split of the entries.
    edges = torch.cat([data.edge_index, torch.stack([torch.zeros(120, dtype=torch.long), torch.arange(120)])], 1)
    sim = ff.Similarity.from_graph(edges, 500, torch.ones(edges.shape[1]).double(), **recipe, sharded=sharded)
    torch.manual_seed(0)
    layer, x = ff.nn.SimilarityAttention(12, 3, heads=2, dropout=0.2).double(), data.x.double().requires_grad_()
    loss = ff.nn.FairnessLoss(sim, data.group)(layer(x, sim))
    return sim, [loss, *torch.autograd.grad(loss, [x, *layer.parameters()])]


def compare_with_one_process():
    with distributed.joined():
        for recipe in RECIPES:
            (part, shared), (whole, alone) = (loss_and_gradients(recipe, sharded) for sharded in (True, False))
            torch.testing.assert_close(shared, alone, rtol=1e-10, atol=1e-13)
            assert part.nnz == whole.nnz
            for held in part.matrix(torch.float64):
                print(len(held.columns) / whole.nnz)
            with pytest.raises(ValueError, match="S is sharded"):
                part.to_edges()


def test_two_ranks_give_one_process_its_loss_and_gradients_with_half_of_s_each():
    for out, _ in ranks.finish(ranks.start("-c", f"import {__name__} as test; test.compare_with_one_process()")):
        assert [float(line) for line in out.splitlines() if line.startswith("0.")] == pytest.approx([0.5] * 6, abs=0.01)


def test_guide_stops_if_a_rank_dies_and_then_resumes(fastfair, tmp_path):
    options = ["guide", "--dataset", "synthetic", "--init-epochs", 20, "--epochs", 600, "--device", "cpu", "--json"]
    saving_often = (
        "import fastfair.training.checkpoint as c, fastfair.cli; c.SECONDS_BETWEEN_SAVES = 0; fastfair.cli.main()"
    )
    first, second = ranks.start("-c", saving_often, *options, "--out", tmp_path)
    while not list(tmp_path.glob("checkpoints/*-fairness.safetensors")) and first.poll() is None:
        time.sleep(0.005)
    second.kill()
    second.communicate()
    assert "lost contact with another rank" in first.communicate(timeout=60)[1]
    assert first.returncode == 1

    (out, progress), (other, _) = ranks.finish(ranks.start("-m", "fastfair", *options, "--out", tmp_path))
    assert "GUIDE, seed 0, backbone" not in progress
    assert "{" not in other
    alone = json.loads(fastfair(*options).out)["metrics"]
    resumed = json.loads(out[out.index("{") :])["metrics"]
    for key in ("auc", "individual_unfairness", "gdif"):
        assert resumed[key] == pytest.approx(alone[key], rel=0.01)
    data = ff.datasets.load("synthetic")
    saved = ff.audit(ff.load(tmp_path / "model.safetensors").predict(data), data).metrics
    assert saved["individual_unfairness"] == pytest.approx(resumed["individual_unfairness"], rel=1e-4)


def test_ranks_share_the_cells_of_a_table(tmp_path):
    options = ["--dataset", "synthetic", "--method", "inform", "--backbone", "gcn", "--seeds", 6, "--epochs", 200]
    outputs = ranks.finish(ranks.start("-m", "fastfair", "reproduce", "guide", *options, "--out", tmp_path))
    finished = [err.count("200/200") for _, err in outputs]
    assert sum(finished) == 6
    assert min(finished) > 0
    assert len(json.loads((tmp_path / "guide/results.json").read_text())["entries"][0]["runs"]) == 6
