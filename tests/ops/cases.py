"""Graphs to test on, and each op as a function of its differentiable inputs."""

import torch

import fastfair as ff

KINDS = ["factored", "symmetric", "asymmetric"]


def distinct(edge_index, nodes):
    keys = (edge_index[0] * nodes + edge_index[1]).unique()
    return torch.stack([keys // nodes, keys % nodes])


def similarity(kind, nodes=40, edges=70, hub=0, device="cpu", seed=0):
    """The asymmetric kind has empty rows and columns."""
    rng = torch.Generator().manual_seed(seed)
    edge_index = torch.randint(nodes, (2, edges), generator=rng)
    spokes = torch.stack([torch.full((hub,), nodes // 2), torch.randperm(nodes, generator=rng)[:hub]])
    edge_index = distinct(torch.cat([edge_index, spokes, spokes.flip(0)], 1), nodes)
    weight = torch.rand(edge_index.shape[1], generator=rng, dtype=torch.float64) + 0.1
    if kind == "asymmetric":
        return ff.Similarity.from_edges(edge_index, weight, nodes).to(device)
    if kind == "factored":
        return ff.Similarity.from_graph(edge_index, nodes, weight).to(device)
    both = distinct(torch.cat([edge_index, edge_index.flip(0)], 1), nodes)
    return ff.Similarity.from_edges(both, (both.sum(0).double() + 1).sin().abs(), nodes).to(device)


def groups(sim, count=3):
    return (torch.arange(sim.num_nodes) % (count + 1) - 1).to(sim.device)


def loss_of(module, z, sim):
    if module is ff.ops:
        return ff.nn.FairnessLoss(sim, groups(sim), alpha=0.01, beta=2.0)(z)
    u = module.group_unfairness(z, sim, groups(sim))
    return 0.01 * module.individual_unfairness(z, sim) + 2 * module.gdif_loss(u)


def attention_of(module, z, sim, dropout=0.0):
    """The scores come from z, so that one gradient covers all three inputs."""
    return module.similarity_attention(z, z[..., 0].sin() * 2, z[..., -1].cos() * 2, sim, 0.3, dropout)


OPS = {
    "node_unfairness": lambda module, z, sim: module.node_unfairness(z, sim),
    "individual_unfairness": lambda module, z, sim: module.individual_unfairness(z, sim),
    "pair_unfairness": lambda module, z, sim: module.pair_unfairness(z, sim)[1],
    "group_unfairness": lambda module, z, sim: module.group_unfairness(z, sim, groups(sim), 3),
    "fairness_loss": loss_of,
    "similarity_attention": attention_of,
    "attention_with_dropout": lambda module, z, sim: attention_of(module, z, sim, 0.4),
}
UNGROUPED = [name for name in OPS if name not in ("group_unfairness", "fairness_loss")]
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-11}


def evaluate(function, *inputs):
    """The output, and its gradients under a random cotangent."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    torch.manual_seed(1)
    out = function(*inputs)
    cotangent = torch.randn(out.shape, generator=torch.Generator().manual_seed(2)).to(out)
    return out.detach(), *torch.autograd.grad(out, inputs, cotangent)


def assert_near(actual, expected, tolerance):
    """Each tensor is compared relative to its largest element."""
    for got, wanted in zip(actual, expected, strict=True):
        scale = wanted.abs().max().item() if wanted.numel() else 0
        torch.testing.assert_close(got.double(), wanted.double(), rtol=0, atol=tolerance * max(scale, 1e-30))


def assert_matches_reference(op, z, sim, tolerance=None):
    actual = evaluate(lambda z: OPS[op](ff.ops, z, sim), z)
    expected = evaluate(lambda z: OPS[op](ff.reference, z, sim), z.double())
    assert_near(actual, expected, tolerance or TOLERANCE[z.dtype])
