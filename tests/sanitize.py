"""Runs the kernels' tests under AddressSanitizer: python -m tests.sanitize [pytest arguments]"""

import os
import subprocess
import sys

import native_build


def library(name):
    return subprocess.check_output([*native_build.compiler(), f"-print-file-name={name}"], text=True).strip()


if __name__ == "__main__":
    os.environ["FASTFAIR_SANITIZE"] = "1"
    from tests import builds

    builds.sanitized()
    builds.emulated()
    # Python itself leaks by design. The sanitizer must see libstdc++ at start-up to follow exceptions.
    runtime = {"LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}", "ASAN_OPTIONS": "detect_leaks=0"}
    tests = sys.argv[1:] or ["tests/ops", "tests/test_similarity.py"]
    command = [sys.executable, "-m", "pytest", "-q", "--capture=sys", "-m", "not slow", *tests]
    sys.exit(subprocess.call(command, env=os.environ | runtime))
