"""The emulator must notice broken kernels, or passing under it would mean nothing."""

import shutil

import pytest
import torch

import native_build
from fastfair.ops.product import product
from tests import builds
from tests.emulator import emulate
from tests.ops.cases import similarity

MUTATIONS = {
    "none": ("", "", None),
    "first barrier removed": ("__syncthreads();  // every warp has written", "", "order of its threads"),
    "second barrier removed": ("__syncthreads();  // every warp has read", "//", "order of its threads"),
    "index shifted": ("uint32_t at = rank / kLanes;", "uint32_t at = rank / kLanes + 1;", "not close"),
    "barrier skipped by a warp": ("__syncthreads();", "if (threadIdx.x >= kWarp) __syncthreads();", "deadlock"),
    "mask too wide": ("group_size >= kWarp ? kWholeWarp", "true ? kWholeWarp", "deadlock"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_kernel_fails(name, tmp_path, monkeypatch):
    old, new, message = MUTATIONS[name]
    shutil.copytree(native_build.SOURCE / "cuda", tmp_path / "cuda")
    shutil.copytree(native_build.SOURCE / "ops/product", tmp_path / "ops/product")
    header = tmp_path / "cuda/thread_group.cuh"
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))
    emulate(monkeypatch, builds.emulated_with(tmp_path / "ops/product/cuda.cu"))
    sim, x = similarity("asymmetric", 700, 100, 650), torch.randn(700, 80, dtype=torch.float64)
    (i, j), weight = sim.to_edges()

    def check():
        for part in (x, x[:, :1]):
            expected = torch.zeros_like(part).index_add(0, i, weight[:, None] * part[j])
            torch.testing.assert_close(product(sim.matrix(x.dtype), part), expected)

    if message is None:
        return check()
    with pytest.raises((AssertionError, RuntimeError), match=message):
        check()
