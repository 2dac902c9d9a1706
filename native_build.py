"""Builds the native module with ninja. It never imports torch."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pybind11

SOURCE = Path(__file__).resolve().parent / "csrc"
MODULE_FILE = "_C" + sysconfig.get_config_var("EXT_SUFFIX")
AVX2 = ("-mavx2", "-mfma")
AVX512 = (*AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw")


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
    shared = ("instruction_sets", "similarity", "threads")
    return kernels + [Unit(name, SOURCE / f"cpu/{name}.cpp", host_command(*flags)) for name in shared]


def bindings_unit(flags: Sequence[str] = ()) -> Unit:
    includes = [f"-isystem{path}" for path in (pybind11.get_include(), sysconfig.get_paths()["include"])]
    return Unit("bindings", SOURCE / "bindings.cpp", host_command("-Os", *includes, *flags))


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
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    search = os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")])
    subprocess.run([shutil.which("ninja", path=search) or "ninja", "-C", str(folder)], check=True)
    return folder / MODULE_FILE


def build_package(folder: Path) -> Path:
    return build([bindings_unit(), *cpu_units()], folder)


def install(module: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Writing over a module would crash the processes that have it loaded.
    target.unlink(missing_ok=True)
    shutil.copy(module, target)


def _quote(command: Sequence[str]) -> str:
    return shlex.join(command).replace("$", "$$")


if __name__ == "__main__":
    install(build_package(SOURCE.parent / "build/native"), SOURCE.parent / "fastfair" / MODULE_FILE)
