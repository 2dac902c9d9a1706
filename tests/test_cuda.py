"""The CUDA build, and training without waiting for the host. Only the last tests need a GPU."""

import re
import subprocess

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import fastfair as ff
import native_build
from fastfair.training.loop import Stage
from tests.ops.cases import OPS, evaluate, similarity

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("listed", "targets"),
    [
        ("9.0", ["sm_90"]),
        ("8.0;8.6+PTX 9.0a", ["sm_80", "sm_86", "compute_86", "sm_90a"]),
        ("Hopper", ["sm_90", "compute_90"]),
    ],
)
def test_torch_cuda_arch_list(monkeypatch, listed, targets):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    assert [flag.rpartition("=")[2] for flag in native_build.architecture_flags("nvcc")] == targets


def test_fastfair_cuda_overrides(monkeypatch):
    monkeypatch.setenv("FASTFAIR_CUDA", "0")
    assert native_build.find_nvcc() is None
    monkeypatch.setenv("FASTFAIR_CUDA", "1")
    monkeypatch.setattr(native_build.shutil, "which", lambda *_, **__: None)
    with pytest.raises(RuntimeError, match="nvcc was not found"):
        native_build.find_nvcc()


@pytest.mark.packaging
def test_no_float32_kernel_spills_on_sm_90(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTFAIR_CUDA", raising=False)
    if not (nvcc := native_build.find_nvcc()):
        pytest.skip("needs nvcc")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    report = ""
    for unit in native_build.cuda_units(nvcc):
        command = [*unit.command, "-Xptxas", "-v", "-cubin", unit.source, "-o", tmp_path / "kernels.cubin"]
        report += subprocess.run(command, capture_output=True, text=True, check=True).stderr
    report = subprocess.run(["c++filt"], input=report, capture_output=True, text=True, check=True).stdout
    kernels = re.findall(r"Function properties for (.*<.*float.*)\n\s*(.*)", report)
    # The tiles of widths 1, 16 and 64.
    for tile in ("Tile<float, 1, 1, 1>", "Tile<float, 4, 4, 1>", "Tile<float, 4, 8, 2>"):
        assert sum(tile in name for name, _ in kernels) == 11
    assert {usage for _, usage in kernels} == {"0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"}


class NoWaiting(TorchDispatchMode):
    """Refuses the ops that would make the host wait for a GPU."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags), op
        assert op is not torch.ops.aten.lift_fresh.default, "a tensor is copied from the host"
        return op(*args, **(kwargs or {}))


@pytest.fixture
def checked(monkeypatch):
    """Has an item for each epoch that ran without waiting."""
    run_epoch, epochs = Stage.run_epoch, []

    def strictly(stage):
        # The first epoch fills caches.
        if stage.epoch == 0:
            return run_epoch(stage)
        with NoWaiting():
            epochs.append(run_epoch(stage))

    monkeypatch.setattr(Stage, "run_epoch", strictly)
    return epochs


@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
@pytest.mark.parametrize("method", [ff.InFoRM, ff.PFR, ff.NIFTY, ff.FairClassifier])
def test_no_other_method_waits_for_the_host(device, checked, method):
    data = ff.datasets.synthetic(60, num_classes=3)
    data.x[:, 0] = data.group
    assert method(epochs=4, device=device).fit(data).predict(data).isfinite().all()
    assert len(checked) >= 3


@pytest.mark.parametrize(("backbone", "classes"), [("gcn", 2), ("gin", 3), ("jk", 2)])
def test_an_epoch_never_waits_for_the_host(device, monkeypatch, checked, backbone, classes):
    data = ff.datasets.synthetic(100, num_classes=classes)
    model = ff.GUIDE(
        backbone, init_epochs=2, epochs=3, num_layers=1 + (backbone != "gin"), learning_rate=1e-3, device=device
    ).fit(data)
    assert len(checked) == 3
    monkeypatch.undo()
    on_cpu = ff.GUIDE(
        backbone, init_epochs=2, epochs=3, num_layers=1 + (backbone != "gin"), learning_rate=1e-3, device="cpu"
    ).fit(data)
    torch.testing.assert_close(model.history, on_cpu.history, rtol=1e-3, atol=1e-4)


def test_condensing_agrees_with_the_cpu(device, monkeypatch, data):
    def draw_on_the_cpu(tensor, *bounds, **options):
        return tensor.copy_(uniform(torch.empty(tensor.shape, dtype=tensor.dtype), *bounds, **options))

    def run(device, epochs):
        with pytest.MonkeyPatch.context() as patch:
            # A GPU has a random stream of its own, and would draw other upstream models.
            patch.setattr(torch.Tensor, "uniform_", draw_on_the_cpu)
            return ff.condense(data, 8, epochs=epochs, outer_steps=3, sparsify=False, device=device).x

    uniform = torch.Tensor.uniform_
    on_device = run(device, 2)
    monkeypatch.undo()
    on_cpu = run("cpu", 2)
    assert (on_device - on_cpu).norm() < 0.02 * (on_cpu - run("cpu", 1)).norm()


@needs_gpu
@pytest.mark.filterwarnings("ignore:FairClassifier did not meet")
@pytest.mark.parametrize("method", [ff.GUIDE, ff.FairClassifier])
def test_a_whole_fit_on_a_gpu_is_as_good_as_on_the_cpu(method):
    data = ff.datasets.synthetic(3000)
    found, expected = (ff.audit(method(device=d).fit(data).predict(data), data).metrics for d in ("cuda", "cpu"))
    assert found["auc"] == pytest.approx(expected["auc"], abs=0.015)
    assert found["geary_c_ranks"] == pytest.approx(expected["geary_c_ranks"], rel=0.25)


@needs_gpu
def test_cuda_graphs_train_to_the_same_model(data):
    eager, captured = (ff.GUIDE(init_epochs=60, epochs=60, cuda_graph=flag).fit(data) for flag in (False, True))
    assert captured.device.type == "cuda"
    torch.testing.assert_close(captured.predict(data), eager.predict(data))


@needs_gpu
@pytest.mark.parametrize("op", OPS)
def test_cuda_kernels_use_the_current_stream(op):
    sim, z = similarity("factored", device="cuda"), torch.randn(40, 16, device="cuda")
    expected = evaluate(lambda z: OPS[op](ff.ops, z, sim), z)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**7)
        actual = evaluate(lambda z: OPS[op](ff.ops, z, sim), z * 1)
    torch.cuda.synchronize()
    assert all(map(torch.equal, actual, expected))
