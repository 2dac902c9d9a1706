import json

import pytest
import torch

import fastfair as ff
from fastfair.nn.diffusion import Diffusion
from fastfair.similarity import overlap


def measured(model, data, mask=None):
    return ff.audit(model.fit(data).predict(data), data, mask=mask).metrics


@pytest.mark.parametrize(("classes", "groups", "scale"), [(2, 2, 100), (2, 3, 1), (5, 2, 1)])
def test_the_defaults_are_far_fairer_at_nearly_the_same_auc(classes, groups, scale):
    data = ff.datasets.synthetic(2000, num_classes=classes, num_groups=groups)
    data.x *= scale
    model = ff.FairClassifier()
    plain, fair = measured(ff.Vanilla(epochs=200, learning_rate=0.02), data), measured(model, data)
    assert not model.unmet
    assert fair["gdif"] <= 1.01 * groups * (groups - 1) / 2
    assert fair["geary_c"] < plain["geary_c"] / 4
    assert fair["geary_c_ranks"] < plain["geary_c_ranks"] / 2
    assert fair["auc"] > plain["auc"] - 0.05
    assert fair["balanced_accuracy"] > plain["balanced_accuracy"] - 0.07


def test_a_ceiling_on_geary_c_is_met_and_not_overshot(data):
    fair = measured(ff.FairClassifier(max_geary_c=0.03, epochs=300), data)
    assert 0.02 < fair["geary_c"] <= 0.03
    assert fair["geary_c_ranks"] < 0.07


def test_giving_up_more_auc_buys_more_fairness(data):
    plain = measured(ff.Vanilla(epochs=200, learning_rate=0.01, weight_decay=1e-4), data, data.val_mask)
    strict, loose = (measured(ff.FairClassifier(max_auc_drop=d, epochs=400), data, data.val_mask) for d in (0, 0.05))
    assert strict["auc"] >= plain["auc"] - 0.001
    assert loose["auc"] >= plain["auc"] - 0.051
    assert loose["geary_c"] < strict["geary_c"] / 1.5


def test_a_wish_that_is_not_met_is_reported_and_saved(data, tmp_path):
    with pytest.warns(UserWarning, match=r"Geary's C is .*, above max_geary_c=1e-07"):
        model = ff.FairClassifier(max_geary_c=1e-7, epochs=600).fit(data)
    ff.save(model, tmp_path / "model")
    assert ff.load(tmp_path / "model").unmet == model.unmet != []


@pytest.mark.parametrize("wish", [{"max_gdif": 1}, {"max_geary_c": 0}, {"max_auc_drop": 5}, {"max_gdif": "low"}])
def test_an_impossible_wish_is_named(wish):
    with pytest.raises(ValueError, match=next(iter(wish))):
        ff.FairClassifier(**wish)


@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
@pytest.mark.parametrize("method", [ff.FairClassifier, ff.InFoRM, ff.PFR])
def test_s_is_never_formed(data, monkeypatch, method):
    monkeypatch.delattr(overlap, "form_rows")
    assert measured(method(epochs=30), data)["geary_c"] > 0


@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
@pytest.mark.parametrize("case", ["no edges", "one group", "explicit S", "constant features"])
def test_odd_graphs_give_finite_scores(data, case):
    sim = None
    if case == "no edges":
        data.edge_index = data.edge_index[:, :0]
    elif case == "one group":
        data.group[:] = 0
    elif case == "explicit S":
        sim = ff.Similarity.from_edges(data.edge_index[:, ::3], torch.rand(data.num_edges)[::3], 600)
    else:
        data.x[:] = 3
    logits = ff.FairClassifier(epochs=60).fit(data, sim).predict(data, sim)
    assert logits.isfinite().all()
    assert case == "constant features" or ff.audit(logits, data).metrics["auc"] > 0.8


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_each_scale_keeps_constants_and_is_smoother_than_the_last(data, device, metric):
    sim = ff.Similarity.from_graph(data.edge_index, 600, metric=metric).subgraph(torch.arange(60)).to(device)
    z = torch.stack([torch.ones(60), torch.randn(60)], 1).double().to(device)
    constant, noise = Diffusion(sim, z.dtype).scales(z).unbind(1)
    torch.testing.assert_close(constant, torch.ones_like(constant))
    assert (torch.stack([ff.ops.individual_unfairness(scale, sim) for scale in noise]).diff() < 0).all()


def test_one_flag_traces_the_trade_off_and_the_report_draws_it(fastfair, tmp_path):
    options = "--dataset", "synthetic", "--epochs", 60, "--max-geary-c", 1e-7, "--out", tmp_path, "--json"
    with pytest.warns(UserWarning, match="did not meet"):
        result = json.loads(fastfair("train", "--trade-off", *options).out)
    assert [row["method"] for row in result["trade_off"]] == ["Vanilla", "InFoRM", "GUIDE", *["FairClassifier"] * 6]
    loosest, tightest = result["trade_off"][3], result["trade_off"][-1]
    assert tightest["geary_c"] < loosest["geary_c"] / 4
    assert tightest["auc"] < loosest["auc"]
    assert any(note.startswith("Wish not met") for note in result["notes"])
    assert "What fairness costs" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_on_credit_it_is_three_times_as_fair_as_guide(data_root):
    fair = measured(ff.FairClassifier(), ff.datasets.load("credit"))
    assert fair["auc"] >= 0.675
    assert fair["geary_c"] <= 0.01
    assert fair["geary_c_ranks"] <= 0.02
    assert fair["gdif"] <= 1.01
