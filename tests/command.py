import subprocess
import sys
from dataclasses import dataclass

import pytest


@dataclass
class Result:
    out: str
    err: str
    failure: object


@pytest.fixture
def fastfair(monkeypatch, capsys):
    """Runs the command line in this process. It must succeed unless `fails` is set."""

    from fastfair.cli import main

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["fastfair", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        result = Result(*capsys.readouterr(), stop.value.code)
        assert bool(result.failure) == fails, result
        return result

    return run


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
