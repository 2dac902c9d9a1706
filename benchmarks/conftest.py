"""Times each way of doing a job in the same run, and prints them side by side."""

import platform
import time
from collections import defaultdict

import pytest
import torch

from benchmarks import graphs
from benchmarks.measuring import peak_memory
from fastfair._runtime import native

RESULTS = defaultdict(dict)


def pytest_addoption(parser):
    parser.addoption("--graphs", help="comma-separated graphs to run on, instead of the usual two")
    parser.addoption("--widths", default="1,16", help="comma-separated widths")
    parser.addoption("--seconds", type=float, default=1.5, help="how long to time each way")
    parser.addoption("--dtype", default="float32")
    parser.addoption("--device", default="cpu")
    parser.addoption("--threads", type=int, default=torch.get_num_threads())


def pytest_configure(config):
    torch.set_num_threads(config.option.threads)


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    if "graph" in metafunc.fixturenames:
        names = option.graphs.split(",") if option.graphs else graphs.usual()
        metafunc.parametrize("graph", names, indirect=True, scope="session")
    if "width" in metafunc.fixturenames:
        metafunc.parametrize("width", [int(width) for width in option.widths.split(",")], scope="module")


@pytest.fixture(scope="session")
def graph(request):
    option = request.config.option
    return graphs.Workload(request.param, torch.device(option.device), getattr(torch, option.dtype))


@pytest.fixture
def measure(benchmark, request):
    on_gpu = request.config.option.device.startswith("cuda")

    def measure(job, way, call, scale=1, streamed=None, once=False):
        """Times `call`, which does 1/scale of the job. `streamed` is how many bytes the job must read."""

        def run():
            call()
            if on_gpu:
                torch.cuda.synchronize()

        benchmark.group = job
        if once:
            memory = peak_memory(lambda: benchmark.pedantic(run), on_gpu)
        else:
            start = time.perf_counter()
            run()
            rounds = int(request.config.option.seconds / (time.perf_counter() - start))
            memory = peak_memory(run, on_gpu)
            benchmark.pedantic(run, rounds=min(max(rounds, 3), 500) if rounds else 2)
        if benchmark.stats:
            result = {"seconds": benchmark.stats.stats.median * scale, "memory": memory, "streamed": streamed}
            benchmark.extra_info.update(result, way=way)
            RESULTS[job][way] = result

    return measure


def _hardware(config):
    if config.option.device.startswith("cuda"):
        return torch.cuda.get_device_name(config.option.device)
    return f"{platform.machine()} CPU, {native.module.instruction_set()}, {torch.get_num_threads()} threads"


def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    terminalreporter.section(f"{_hardware(config)}, torch {torch.__version__}, {config.option.dtype}")
    write(f"{'':<34}{'median ms':>12}{'peak MB':>10}{'× fastfair':>12}{'GB/s':>8}")
    for job, ways in RESULTS.items():
        write(job, bold=True)
        for way, result in sorted(ways.items(), key=lambda item: item[1]["seconds"]):
            seconds, memory, streamed = result["seconds"], result["memory"], result["streamed"]
            ratio = f"{seconds / ways['fastfair']['seconds']:.1f}" if "fastfair" in ways else ""
            megabytes = "" if memory is None else f"{memory / 1e6:,.0f}"
            bandwidth = f"{streamed / seconds / 1e9:,.1f}" if streamed else ""
            write(f"  {way:<32}{seconds * 1e3:>12,.2f}{megabytes:>10}{ratio:>12}{bandwidth:>8}")
