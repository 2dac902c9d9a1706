"""Precision, layouts, determinism and graphs at the edges."""

import pytest
import torch
from torch.profiler import profile

import fastfair as ff
from fastfair._runtime import native
from fastfair.ops import inputs
from tests.ops.cases import KINDS, OPS, UNGROUPED, assert_matches_reference, assert_near, evaluate, groups, similarity

UNFAIRNESS = [op for op in OPS if "attention" not in op]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", OPS)
def test_halves(device, op, dtype):
    sim, z = similarity("factored", device=device), torch.randn(40, 7, device=device).to(dtype)
    out, grad = evaluate(lambda z: OPS[op](ff.ops, z, sim), z)
    assert (out.dtype, grad.dtype) == (torch.float32 if op in UNFAIRNESS else dtype, dtype)
    assert_matches_reference(op, z, sim, 4 * torch.finfo(dtype).eps)


def test_if_passes_the_largest_half(device):
    sim, z = similarity("factored", device=device), (100 * torch.randn(40, 8, device=device)).half()
    value = ff.ops.individual_unfairness(z, sim).item()
    assert value > 65_504
    assert value == pytest.approx(ff.reference.individual_unfairness(z.double(), sim).item(), rel=1e-5)


def test_autocast(device):
    sim, x = similarity("factored", device=device), torch.randn(40, 5, device=device)
    layer, fairness = ff.nn.SimilarityAttention(5, 4, heads=2).to(device), ff.nn.FairnessLoss(sim, groups(sim))
    with torch.autocast(device.type, torch.bfloat16):
        z = layer(x, sim)
        loss = fairness(z)
    loss.backward()
    assert (z.dtype, loss.dtype) == (torch.bfloat16, torch.float32)
    assert loss.item() == pytest.approx(fairness(layer(x, sim)).item(), rel=0.05)
    assert layer.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x[:40, :16:2],
        lambda x: x[:8, :40].T,
        lambda x: x[:40, :1].expand(40, 8),
        lambda x: x.flatten()[1:321].view(40, 8),
    ],
    ids=["strided", "transposed", "expanded", "misaligned"],
)
@pytest.mark.parametrize("op", OPS)
def test_layouts(device, op, layout):
    assert_matches_reference(op, layout(torch.randn(50, 50, device=device)), similarity("factored", device=device))


@pytest.mark.parametrize("op", OPS)
def test_the_same_bits_twice(device, op):
    sim, z = similarity("asymmetric", 700, 2000, 600, device), torch.randn(700, 16, device=device)
    first, second = (evaluate(lambda z: OPS[op](ff.ops, z, sim), z) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", OPS)
def test_the_same_bits_at_any_thread_count(threads, op, kind):
    sim, z, scores = similarity(kind, 40_000, 30_000, 300), torch.randn(40_000, 3), torch.randn(2, 40_000)

    def run(count):
        threads(count)
        if "attention" in op:
            return evaluate(lambda *x: ff.ops.similarity_attention(*x, sim, 0.2, 0.4 * ("dropout" in op)), z, *scores)
        return evaluate(lambda z: OPS[op](ff.ops, z, sim), z)

    assert all(map(torch.equal, run(1), run(3)))


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", UNFAIRNESS)
def test_nearly_constant_scores_lose_no_precision(device, op, kind, width):
    z = 100 + 0.01 * torch.randn(200, width, device=device)
    assert_matches_reference(op, z, similarity(kind, 200, 500, device=device))


@pytest.mark.parametrize("op", ["node_unfairness", "individual_unfairness", "fairness_loss"])
def test_an_outlying_hub_loses_no_precision(device, op):
    sim = ff.Similarity.from_graph(torch.stack([torch.zeros(799).long(), torch.arange(1, 800)]), 800).to(device)
    z = 0.01 * torch.randn(800, 1, device=device)
    z[0] = 30
    assert_matches_reference(op, z, sim)
    leaves = (
        module.node_unfairness(z.to(dtype), sim)[1:]
        for module, dtype in ((ff.ops, z.dtype), (ff.reference, torch.float64))
    )
    assert_near(*([r] for r in leaves), 2e-5)


def test_huge_attention_scores(device):
    sim, value = similarity("asymmetric", 700, 1000, 600, device), torch.randn(700, 4, device=device)
    a, b = 1e6 * torch.randn(2, 700, device=device)
    ours, plain = (evaluate(lambda v, m=m: m.similarity_attention(v, a, b, sim), value) for m in (ff.ops, ff.reference))
    assert_near(ours, plain, 1e-5)


@pytest.mark.parametrize("op", ["node_unfairness", "similarity_attention"])
@pytest.mark.parametrize("width", [1, 8])
def test_a_nan_reaches_only_its_neighbours(device, op, width):
    sim, z = similarity("asymmetric", device=device), torch.randn(40, width, device=device)
    z[sim.to_edges()[0][1, 20]] = torch.nan
    ours, plain = (OPS[op](module, z, sim).isnan() for module in (ff.ops, ff.reference))
    assert plain.any()
    assert torch.equal(ours, plain)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nodes", [0, 1, 5])
@pytest.mark.parametrize("op", UNGROUPED)
def test_no_edges(device, op, nodes, kind):
    none = torch.zeros(2, 0, dtype=torch.long, device=device)
    sim = ff.Similarity.from_graph(none, nodes) if kind == "factored" else ff.Similarity.from_edges(none, [], nodes)
    z = torch.randn(nodes, 3, device=device)
    out, grad = evaluate(lambda z: OPS[op](ff.ops, z, sim), z)
    assert grad.isfinite().all()
    if op in UNFAIRNESS or kind != "factored":
        assert not out.any()
    elif op == "similarity_attention":
        torch.testing.assert_close(out, z)


@pytest.mark.parametrize("op", ["node_unfairness", "similarity_attention"])
def test_a_hub_with_100_000_neighbours(device, op):
    sim = similarity("asymmetric", 100_001, 0, 100_000, device)
    assert_matches_reference(op, torch.randn(100_001, 3, device=device), sim, 1e-4)


@pytest.mark.slow
def test_a_star_whose_s_has_ten_billion_entries():
    leaves = 100_000
    sim = ff.Similarity.from_graph(torch.stack([torch.zeros(leaves).long(), torch.arange(1, leaves + 1)]), leaves + 1)
    z = torch.randn(leaves + 1)
    rest = z[1:].double()
    expected = (
        leaves * (rest - rest.mean()).square().sum() / 2 + (rest - z[0]).square().sum() * (2 / (leaves + 1)) ** 0.5
    )
    assert sim.nnz == (leaves + 1) ** 2
    assert ff.ops.individual_unfairness(z, sim).item() == pytest.approx(expected.item(), rel=1e-5)
    assert ff.ops.node_unfairness(z, sim).sum().item() / 2 == pytest.approx(expected.item(), rel=1e-5)
    with pytest.raises(MemoryError, match=r"10,000,200,001 entries.*top_k"):
        sim.materialize(torch.float64)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [0.0, 0.1, 12345.678])
def test_constant_scores(device, kind, value):
    sim, z = similarity(kind, device=device), torch.full((40, 3), value, device=device)
    assert ff.ops.gdif(ff.ops.group_unfairness(z, sim, groups(sim))).item() == 3
    loss, grad = evaluate(ff.nn.FairnessLoss(sim, groups(sim)), z)
    assert loss == 0
    assert not grad.any()


@pytest.mark.parametrize("op", [op for op in OPS if op != "pair_unfairness"])
@pytest.mark.parametrize("factored", [False, True])
def test_nothing_is_allocated_for_each_entry(op, factored):
    sim = similarity("factored", 1000, 0, 1000).materialize(torch.float32)
    if not factored:
        sim = ff.Similarity.from_edges(*sim.to_edges(dtype=torch.float32), 1000)
    sim.off_diagonal_sums()
    with profile(profile_memory=True) as trace:
        evaluate(lambda z: OPS[op](ff.ops, z, sim), torch.randn(1000, 4))
    assert sim.nnz == 1000**2
    assert 0 < max(event.cpu_memory_usage for event in trace.events()) < sim.nnz // 2


def test_a_device_with_no_kernels_runs_the_reference_after_one_warning(monkeypatch):
    sim, z = similarity("factored"), torch.randn(40, 3)
    monkeypatch.setattr(native, "device_types", set())
    monkeypatch.setattr(inputs, "_warned", set())
    sim.materialize(torch.float64).materialize(torch.float32)
    monkeypatch.setattr(native, "launch", None)
    with pytest.warns(UserWarning, match="no kernels for cpu.*to get the kernels") as warned:  # noqa: PT031
        for op in OPS:
            assert_matches_reference(op, z, sim)
    assert len(warned) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("majority", [-1, 0, 2])
def test_groups_of_very_unequal_size(kind, majority):
    sim, z = similarity(kind), torch.randn(40, 5, dtype=torch.float64)
    group = groups(sim).where(torch.arange(40) < 12, majority)
    ours, plain = (lambda z, module=module: module.group_unfairness(z, sim, group) for module in (ff.ops, ff.reference))
    torch.testing.assert_close(evaluate(ours, z), evaluate(plain, z))
    assert torch.autograd.gradgradcheck(ff.nn.FairnessLoss(sim, group), z.requires_grad_(), fast_mode=True)


def test_groups_that_change_in_place_are_seen():
    sim, z = similarity("factored"), torch.randn(40)
    group = groups(sim)
    with torch.inference_mode():
        ff.ops.group_unfairness(z, sim, group)
    ff.ops.group_unfairness(z.requires_grad_(), sim, group).sum().backward()
    group.numpy()[:20] = 1
    torch.testing.assert_close(ff.ops.group_unfairness(z, sim, group), ff.reference.group_unfairness(z, sim, group))
