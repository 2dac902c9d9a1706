import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import fastfair as ff
from fastfair._runtime import native
from tests import builds
from tests.emulator import emulate

pytest_plugins = ["tests.command"]

settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if builds.SANITIZING:
    # The compiler is not to be run under the sanitizer.
    os.environ.pop("LD_PRELOAD")
    native.module = builds.load(builds.sanitized())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "emulated", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request, monkeypatch):
    """The device for a test's tensors, with the back end of the parameter's name behind it."""
    if request.param == "emulated":
        emulate(monkeypatch, builds.emulated())
    if request.param == "cuda":
        assert native.cuda_available(), "there is a GPU, but this build has no kernels that run on it"
        return torch.device("cuda", 0)
    return torch.device("cpu")


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def instruction_set(request):
    module = native.module
    if request.param not in module.instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    before = module.instruction_set()
    module.set_instruction_set(request.param)
    yield request.param
    module.set_instruction_set(before)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("FASTFAIR_DATA"):
        pytest.skip("set FASTFAIR_DATA to test on the real data sets")
    return os.environ["FASTFAIR_DATA"]


@pytest.fixture
def data():
    return ff.datasets.synthetic(600)
