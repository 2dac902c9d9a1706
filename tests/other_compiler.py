"""Builds the CPU kernels with $CXX, and checks them against the reference."""

import sys

import pytest

import native_build
from fastfair._runtime import native
from tests import builds

if __name__ == "__main__":
    units = [native_build.bindings_unit(["-O0"]), *native_build.cpu_units(["-O1"])]
    native.module = builds.load(native_build.build(units, builds.FOLDER / "other_compiler"))
    sys.exit(pytest.main(["-q", "tests/ops/test_against_reference.py", "-m", "not slow", "-k", "not emulated"]))
