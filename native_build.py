"""Builds the native module with ninja. It never imports torch."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import pybind11

SOURCE = Path(__file__).resolve().parent / "csrc"
DEVELOPMENT_FOLDER = SOURCE.parent / "build/native"
MODULE_FILE = "_C" + sysconfig.get_config_var("EXT_SUFFIX")
AVX2 = ("-mavx2", "-mfma")
AVX512 = (*AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw")
# Code for 8.0 also runs on 8.6 and 8.9. The newest that nvcc knows is kept as PTX too, for later cards.
COMMON_ARCHITECTURES = ("7.5", "8.0", "9.0", "10.0", "12.0")
NAMED_ARCHITECTURES = {
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 12.0+PTX",
}


@dataclass(frozen=True)
class Unit:
    """One object file, and the command that compiles it."""

    name: str
    source: Path
    command: Sequence[str]


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def host_command(*flags: str) -> list[str]:
    common = [
        "-std=c++17",
        "-O3",
        "-fPIC",
        "-fvisibility=hidden",
        "-ffp-contract=fast",
        "-fno-math-errno",
        "-Wall",
        f"-I{SOURCE}",
    ]
    return [*compiler(), *common, *flags, *shlex.split(os.environ.get("CXXFLAGS", ""))]


def cpu_units(flags: Sequence[str] = (), avx512: Sequence[str] = AVX512) -> list[Unit]:
    instruction_sets: dict[str, tuple[int, Sequence[str]]] = {"baseline": (16, ())}
    if platform.machine() == "x86_64":
        instruction_sets |= {"avx2": (32, AVX2), "avx512": (64, avx512)}
    kernels = [
        Unit(
            name,
            SOURCE / "cpu/kernels.cpp",
            host_command(f"-DFF_ISA={name}", f"-DFF_VECTOR_BYTES={size}", *isa, *flags),
        )
        for name, (size, isa) in instruction_sets.items()
    ]
    # S is symmetric to the bit only if no path fuses its products with their sums.
    shared = host_command("-ffp-contract=off", *flags)
    sources = [SOURCE / "cpu/instruction_sets.cpp", SOURCE / "cpu/threads.cpp", *sorted(SOURCE.glob("ops/*/cpu.cpp"))]
    return kernels + [Unit(unit_name(source), source, shared) for source in sources]


def unit_name(source: Path) -> str:
    return source.parent.name if source.parent.parent.name == "ops" else source.stem


def cuda_sources() -> list[Path]:
    return sorted(SOURCE.rglob("*.cu"))


def find_nvcc() -> str | None:
    wanted = os.environ.get("FASTFAIR_CUDA", "")
    if wanted not in ("", "0", "1"):
        raise RuntimeError(f"FASTFAIR_CUDA must be 0 or 1, but is {wanted!r}")
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    folders = [*([f"{home}/bin"] if home else []), os.environ.get("PATH", ""), "/usr/local/cuda/bin"]
    nvcc = None if wanted == "0" else shutil.which("nvcc", path=os.pathsep.join(folders))
    if wanted == "1" and nvcc is None:
        raise RuntimeError("FASTFAIR_CUDA is 1, but nvcc was not found. Put it on PATH or set CUDA_HOME.")
    return nvcc


def architecture_flags(nvcc: str) -> list[str]:
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").strip() or _default_architectures(nvcc)
    for name, numbers in NAMED_ARCHITECTURES.items():
        listed = listed.replace(name, numbers)
    flags = []
    for architecture in listed.replace(";", " ").replace(",", " ").split():
        if not (match := re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", architecture)):
            raise RuntimeError(f"TORCH_CUDA_ARCH_LIST holds {architecture!r}, which is not like 8.0 or 9.0+PTX")
        kinds, number = ("sm", "compute") if match[3] else ("sm",), match[1] + match[2]
        flags += [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]
    return flags


def _default_architectures(nvcc: str) -> str:
    known = _output(nvcc, "--list-gpu-arch").split()
    if not known:
        raise subprocess.CalledProcessError(1, [nvcc, "--list-gpu-arch"])
    visible = sorted(set(_output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()))
    if visible and all(f"compute_{name.replace('.', '')}" in known for name in visible):
        return " ".join(visible) + "+PTX"
    return " ".join(name for name in COMMON_ARCHITECTURES if f"compute_{name.replace('.', '')}" in known) + "+PTX"


def _output(*command: str) -> str:
    return (
        subprocess.run(command, capture_output=True, text=True, check=False).stdout if shutil.which(command[0]) else ""
    )


def cuda_units(nvcc: str) -> list[Unit]:
    command = [
        nvcc,
        "-std=c++17",
        "-O3",
        f"-I{SOURCE}",
        "-Xcompiler=-fPIC,-fvisibility=hidden",
        *architecture_flags(nvcc),
    ]
    return [Unit(f"cuda_{unit_name(source)}", source, command) for source in cuda_sources()]


def cuda_link_flags(nvcc: str) -> list[str]:
    """The runtime is linked statically and hidden, so that it cannot clash with torch's or need a driver to load."""
    plan = subprocess.run([nvcc, "--dryrun", "unit.o"], capture_output=True, text=True, check=True).stderr
    folders = [word for line in re.findall(r"LIBRARIES=(.*)", plan) for word in shlex.split(line)]
    return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread", "-Wl,--exclude-libs,ALL"]


def bindings_unit(flags: Sequence[str] = ()) -> Unit:
    # DLPack has no package of its own. Apache TVM's, by the same authors, carries its header.
    dlpack = distribution("apache-tvm-ffi").locate_file("tvm_ffi/include")
    includes = [
        "-I.",
        *(f"-isystem{path}" for path in (pybind11.get_include(), sysconfig.get_paths()["include"], dlpack)),
    ]
    return Unit("bindings", SOURCE / "bindings/module.cpp", host_command("-Os", *includes, *flags))


def build(units: Sequence[Unit], folder: Path, link_flags: Sequence[str] = ()) -> Path:
    """Compiles what has changed in `folder`, and returns the module's path."""
    if shutil.which(compiler()[0]) is None:
        raise RuntimeError(
            f"fastfair needs a C++17 compiler, and {compiler()[0]!r} was not found. Install one or set CXX."
        )
    lines = ["rule compile", "  command = $run -MD -MF $out.d -c $in -o $out", "  depfile = $out.d", "  deps = gcc"]
    lines += [
        "  description = compile $out",
        "rule link",
        "  command = $run $in -o $out $flags",
        "  description = link $out",
    ]
    for unit in units:
        source = str(unit.source).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
        lines += [f"build {unit.name}.o: compile {source}", f"  run = {_quote(unit.command)}"]
    lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    lines += [
        f"build {MODULE_FILE}: link {' '.join(f'{unit.name}.o' for unit in units)}",
        f"  run = {_quote([*compiler(), '-shared', *lookup])}",
        f"  flags = {_quote([*link_flags, *shlex.split(os.environ.get('LDFLAGS', ''))])}",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    bindings = "".join(f'#include "{path.relative_to(SOURCE)}"\n' for path in sorted(SOURCE.glob("ops/*/binding.h")))
    if not (listing := folder / "all_bindings.h").exists() or listing.read_text() != bindings:
        listing.write_text(bindings)
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    search = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    subprocess.run([shutil.which("ninja", path=search) or "ninja", "-C", str(folder)], check=True)
    return folder / MODULE_FILE


def build_package(folder: Path) -> Path:
    cause = "FASTFAIR_CUDA was 0" if os.environ.get("FASTFAIR_CUDA") == "0" else "nvcc was not found"
    if nvcc := find_nvcc():
        try:
            return build(
                [*cuda_units(nvcc), bindings_unit(["-DFF_WITH_CUDA"]), *cpu_units()], folder, cuda_link_flags(nvcc)
            )
        except subprocess.CalledProcessError:
            if os.environ.get("FASTFAIR_CUDA") == "1":
                raise
            print("The CUDA build failed, so fastfair is built for the CPU. FASTFAIR_CUDA=1 makes that an error.")
            cause = "nvcc failed to compile its kernels"
    # pip hides what a build prints, so the module keeps the cause.
    return build([bindings_unit([f'-DFF_NO_CUDA_BECAUSE="{cause}"']), *cpu_units()], folder)


def install(module: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Writing over a module would crash the processes that have it loaded.
    target.unlink(missing_ok=True)
    shutil.copy(module, target)


def _quote(command: Sequence[str]) -> str:
    return shlex.join(command).replace("$", "$$")


if __name__ == "__main__":
    install(build_package(DEVELOPMENT_FOLDER), SOURCE.parent / "fastfair" / MODULE_FILE)
