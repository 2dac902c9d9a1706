"""Each path that users take, on a second device with the emulated CUDA kernels behind it."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import fastfair as ff
from fastfair._runtime import native
from fastfair.methods import METHODS
from fastfair.similarity import schedule
from tests import builds, pretend

pytestmark = [pytest.mark.pretend, pytest.mark.filterwarnings("ignore:FairClassifier did not meet")]


@pytest.fixture(scope="session")
def registered():
    return pretend.register(), builds.load(builds.emulated())


@pytest.fixture(params=["pretend"])
def gpu(request, registered, monkeypatch):
    launch = native.launch
    monkeypatch.setattr(native, "module", registered[1])
    monkeypatch.setattr(native, "launch", lambda kernel, *arguments: launch(kernel, *pretend.unwrapped(arguments)))
    monkeypatch.setattr(native, "device_types", {"cpu", request.param})
    monkeypatch.setattr(native, "has_shortcuts", lambda device: False)
    monkeypatch.setattr(schedule, "needs_schedule", lambda device: True)
    return torch.device(request.param, 0)


@pytest.fixture
def data():
    return ff.datasets.synthetic(120)


def test_it_is_as_strict_as_cuda(gpu):
    x = torch.ones(3, device=gpu)
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        x.numpy()
    pretend.waits.clear()
    assert (x * torch.tensor(2.0)).sum().item() == 6
    assert pretend.waits.total() == 1


CALLS = {
    "node_unfairness": lambda z, sim, group: ff.ops.node_unfairness(z, sim),
    "individual_unfairness": lambda z, sim, group: ff.ops.individual_unfairness(z, sim),
    "pair_unfairness": lambda z, sim, group: ff.ops.pair_unfairness(z, sim, [3, 1])[1],
    "gdif": lambda z, sim, group: ff.ops.gdif(ff.ops.group_unfairness(z, sim, group)),
    "similarity_attention": lambda z, sim, group: ff.ops.similarity_attention(z, z[:, 0], z[:, 1], sim),
    "gradient_distance": lambda z, sim, group: ff.ops.gradient_distance([z], [z.detach().flip(0)]),
    "FairnessLoss": lambda z, sim, group: ff.nn.FairnessLoss(sim, group)(z),
    "mini-batch": lambda z, sim, group: ff.nn.FairnessLoss(sim, group)(z[:60], torch.arange(60)),
    "ParityLoss": lambda z, sim, group: ff.nn.ParityLoss(group)(z),
    "SimilarityAttention": lambda z, sim, group: ff.nn.SimilarityAttention(12, 4).to(z.device)(z, sim),
    "GroupAdversary": lambda z, sim, group: ff.nn.GroupAdversary(12, 2).to(z.device)(z, group),
}


@pytest.mark.parametrize("name", CALLS)
def test_ops_and_modules(gpu, data, name):
    results = []
    for device in ("cpu", gpu):
        torch.manual_seed(0)
        z, sim = data.x.to(device).requires_grad_(), ff.Similarity.from_graph(data.edge_index.to(device), 120)
        out = CALLS[name](z, sim, data.group.to(device))
        results.append([x.detach().cpu() for x in tree_leaves((out, torch.autograd.grad(out.square().sum(), z)))])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("table", [False, True], ids=["graph", "table"])
@pytest.mark.parametrize("name", METHODS)
def test_a_method_fits_repeats_audits_and_is_saved(gpu, data, tmp_path, name, table):
    if table:
        del data.edge_index
    model = METHODS[name](epochs=3, device=gpu)
    model.set_params(**{"init_epochs": 3} if "init_epochs" in model.get_params() else {})
    logits = model.fit(data, checkpoint=tmp_path).predict(data).cpu()
    assert torch.equal(model.fit(data).predict(data).cpu(), logits)
    assert ff.audit(logits.to(gpu), data.clone().to(gpu)).metrics["auc"] == ff.audit(logits, data).metrics["auc"]
    ff.save(model, tmp_path / "model")
    for device in ("cpu", gpu):
        found = ff.load(tmp_path / "model", device=device).predict(data).cpu()
        torch.testing.assert_close(found, logits, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", ["gcond", "doscond", "direct", "cgc", "random"])
def test_a_condenser_and_its_evaluation(gpu, data, tmp_path, monkeypatch, method):
    monkeypatch.setattr("fastfair.condensation.validation._STEPS", 5)
    settings = {"gcond": {"epochs": 2, "outer_steps": 2}, "doscond": {"epochs": 2}, "direct": {"epochs": 2}}
    small = ff.condense(data, 12, method, device=gpu, **settings.get(method, {}))
    ff.save(small, tmp_path / "graph")
    on_cpu = ff.condense(data, 12, method, device="cpu", **settings.get(method, {}))
    torch.testing.assert_close(small.x, on_cpu.x, rtol=0, atol=0.05)
    reports = [ff.evaluate(ff.load(tmp_path / "graph"), data, seeds=1, steps=20, device=d) for d in (gpu, "cpu")]
    assert reports[0].metrics["auc"] == pytest.approx(reports[1].metrics["auc"], abs=0.01)


def test_commands(gpu, data, fastfair, tmp_path):
    columns = torch.cat([data.x[:, :3], data.y[:, None], data.group[:, None]], 1).tolist()
    (tmp_path / "t.csv").write_text("a,b,c,y,g\n" + "".join(",".join(map(str, row)) + "\n" for row in columns))
    table = ["--nodes", tmp_path / "t.csv", "--device", "pretend"]
    roles = [*table, "--label", "y", "--group", "g"]
    assert "AUC" in fastfair("train", *roles, "--method", "inform", "--epochs", 3, "--out", tmp_path / "run").out
    assert len(fastfair("predict", *table, "--model", tmp_path / "run").out.splitlines()) == 121


def test_an_epoch_of_guide_never_waits_for_the_host(gpu, data):
    counts = []
    for epochs in (2, 4):
        pretend.launches.clear()
        pretend.waits.clear()
        ff.GUIDE(init_epochs=2, epochs=epochs, device=gpu).fit(data)
        counts.append(torch.tensor([pretend.launches.total(), pretend.waits.total()]))
    launches, waits = ((counts[1] - counts[0]) / 2).tolist()
    assert (waits, launches < 110) == (0, True), launches
