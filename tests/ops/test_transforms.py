"""torch.func, forward mode, Ctrl-C and limits on memory."""

import signal
import time

import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import fastfair as ff
from fastfair._runtime import memory
from tests.command import python
from tests.ops.cases import KINDS, OPS, similarity


def dual(f, z):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(z, z.cos()))).tangent


TRANSFORMS = {
    "grad": lambda f, z: func.grad(f)(z),
    "jvp": lambda f, z: func.jvp(f, (z,), (z.cos(),))[1],
    "vmap": lambda f, z: func.vmap(f)(torch.stack([z, z.sin()])),
    "vmap of grad": lambda f, z: func.vmap(func.grad(f))(torch.stack([z, z.sin()])),
    "hessian": lambda f, z: func.hessian(f)(z),
    "jacfwd": lambda f, z: func.jacfwd(f)(z),
    "dual": dual,
}
FUNCTIONS = {name: op for name, op in OPS.items() if "dropout" not in name}
FUNCTIONS["gradient_distance"] = lambda module, z, sim: module.gradient_distance([z], [z.flip(0).exp()])


@pytest.mark.parametrize("kind", KINDS[::2])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_a_transform_gives_the_references_result(op, transform, kind):
    """Each S is new, so it is formed under the transform. It must still serve the kernels afterwards."""
    z, sim = torch.randn(12, 2, dtype=torch.float64), similarity(kind, 12, 40)
    ours, plain = (
        lambda z, module=module: FUNCTIONS[op](module, z, sim).sin().sum() for module in (ff.ops, ff.reference)
    )
    found = TRANSFORMS[transform](ours, z)
    torch.testing.assert_close(found, TRANSFORMS[transform](plain, z))
    assert found.any()
    by_kernels = torch.autograd.grad(ours(z.requires_grad_()), z)[0]
    torch.testing.assert_close(by_kernels, func.grad(ours)(z.detach()))


@pytest.mark.slow
def test_ctrl_c_stops_a_long_native_call():
    # Every row of this S merges 300,000 entries, which would take minutes in all.
    star = torch.stack([torch.zeros(300_000, dtype=torch.long), torch.arange(300_000)])
    handled, before = [], signal.getsignal(signal.SIGALRM)

    def interrupt(*_):
        handled.append(time.monotonic())
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        with pytest.raises(KeyboardInterrupt):
            ff.Similarity.from_graph(star, 300_000, top_k=2)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert len(handled) == 1


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/", "memory/memory.limit_in_bytes")]
)
def test_the_size_guard_counts_a_cgroups_limit(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "own").write_text(line)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    with pytest.raises(MemoryError, match="this process may use"):
        similarity("factored").materialize()


@pytest.mark.slow
def test_the_size_guard_counts_ulimit():
    code = "import resource as r; r.setrlimit(r.RLIMIT_AS, (10**9, 10**9)); from fastfair._runtime import memory as m"
    assert 0 < int(python(f"{code}; print(m.limit())")) < 10**9
