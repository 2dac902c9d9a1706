"""Builds, tests, sanitises and times the CUDA kernels, offline and within eight minutes.

With no GPU it rehearses the same steps: the tests run under the emulator, and the timings on the CPU.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

import native_build

SECONDS = 465
PYTEST = [sys.executable, "-m", "pytest", "-q", "--disable-warnings", "--tb=short", "-p", "no:cacheprovider"]
TESTS = ["tests/ops", "tests/test_similarity.py"]
OUT = Path(os.environ.get("OUT", "build"))


def steps(on_gpu):
    """Each step's name, its command, and the most seconds that it may take."""
    backend = "cuda" if on_gpu else "emulated"
    graph = ("pokec-n" if os.environ.get("FASTFAIR_DATA") else "generated-large") if on_gpu else "generated-tiny"
    bench = [
        *PYTEST,
        "--benchmark-quiet",
        f"--device={'cuda' if on_gpu else 'cpu'}",
        f"--graphs={graph}",
        "--seconds=0.1",
    ]
    yield "build", [sys.executable, "native_build.py"], 100
    yield "info", [sys.executable, "-m", "fastfair", "info"], 15
    yield (
        "tests",
        [*PYTEST, *TESTS, "-m", "not slow and not packaging", "-k", backend if not on_gpu else "cuda and not emulated"],
        70,
    )
    yield "whole runs", [*PYTEST, "tests/test_cuda.py", "-k", "not emulated"], 70
    yield (
        "timings",
        [
            *bench,
            f"--benchmark-json={OUT / 'timings.json'}",
            "benchmarks",
            "-k",
            "(unfairness or similarity or gradient_distance) and not reference",
        ],
        90,
    )
    sanitizer = (
        shutil.which("compute-sanitizer", path=os.path.dirname(native_build.find_nvcc() or "")) if on_gpu else None
    )
    for tool in ("memcheck", "racecheck"):
        checker = (
            [sanitizer, f"--tool={tool}", "--error-exitcode=1", "--kernel-name", "kns=fastfair"] if sanitizer else []
        )
        if sanitizer or not on_gpu:
            yield tool, [*checker, *PYTEST, "tests/ops", "-k", f"{backend} and (513 or several_heads or layers)"], 40
    yield "launch variants", [*bench, "benchmarks/launch_variants.py"], 40


def run(command, seconds, environment):
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            return "passed" if process.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            # An interrupt lets pytest print what it has measured.
            os.killpg(process.pid, signal.SIGINT)
            time.sleep(2)
            os.killpg(process.pid, signal.SIGKILL)
            return "OUT OF TIME"


def main():
    deadline, on_gpu = time.monotonic() + SECONDS, torch.cuda.is_available()
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | ({"FASTFAIR_CUDA": "1"} if on_gpu else {})
    outcomes, timings = {}, OUT / "timings.json"
    OUT.mkdir(parents=True, exist_ok=True)
    timings.unlink(missing_ok=True)
    for name, command, seconds in steps(on_gpu):
        print(f"\n== {name}", flush=True)
        # Without PyTorch's pooling allocator, the sanitizer sees each tensor's own bounds.
        start, unpooled = time.monotonic(), {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if name == "memcheck" else {}
        outcomes[name] = (
            run(command, max(0, min(seconds, deadline - start)), environment | unpooled),
            time.monotonic() - start,
        )
        if outcomes["build"][0] != "passed":
            break
    print(
        "\n"
        + (torch.cuda.get_device_name() if on_gpu else "No GPU: this was a rehearsal on the CPU, with no sanitizer")
    )
    for name, (outcome, seconds) in outcomes.items():
        print(f"{name:<18}{outcome:<14}{seconds:>4.0f} s")
    if "memcheck" not in outcomes:
        print("compute-sanitizer was not run")
    runs = json.loads(timings.read_text() or "{}").get("benchmarks", []) if timings.exists() else []
    timings.unlink(missing_ok=True)
    summary = {
        "card": torch.cuda.get_device_name() if on_gpu else None,
        "torch": torch.__version__,
        "steps": outcomes,
        "timings": [{"job": run["group"], **run["extra_info"]} for run in runs],
    }
    (OUT / "gpu-check.json").write_text(json.dumps(summary, indent=1))
    print(f"Wrote {OUT / 'gpu-check.json'}")
    return any(outcome != "passed" for outcome, _ in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
