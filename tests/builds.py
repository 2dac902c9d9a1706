"""Builds of the native module that only the tests use."""

import importlib.util
import os
from functools import cache
from pathlib import Path

import native_build

FOLDER = Path(__file__).resolve().parents[1] / "build"
SANITIZING = bool(os.environ.get("FASTFAIR_SANITIZE"))
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-O1", "-g1"]


def has_avx512():
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512bw" in cpuinfo.read_text()


@cache
def sanitized():
    """Under AddressSanitizer. On a processor without AVX-512, that build's 64-byte vectors are compiled to AVX2."""
    if has_avx512():
        units = native_build.cpu_units(SANITIZER)
    else:
        units = native_build.cpu_units([*SANITIZER, "-DFF_LOWER_AVX512", "-Wno-psabi"], avx512=native_build.AVX2)
    return native_build.build([native_build.bindings_unit(["-O0"]), *units], FOLDER / "sanitized", SANITIZER)


@cache
def load(path):
    from fastfair import _native

    spec = importlib.util.spec_from_file_location(f"{path.parent.name}._C", path)
    return _native.attach(importlib.util.module_from_spec(spec))
