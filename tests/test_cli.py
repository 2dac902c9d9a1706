import json
import subprocess
import sys
import time

import pytest

from fastfair.cli import output
from tests.command import python

QUICK = ["guide", "--dataset", "synthetic", "--init-epochs", 5, "--epochs", 8]


def test_info(fastfair):
    facts = json.loads(fastfair("info", "--json").out)
    assert facts["instruction_set"] in facts["instruction_sets"]
    assert {"fastfair", "torch", "threads", "cuda_built", "cuda_available"} <= facts.keys()
    assert facts["instruction_set"] in fastfair("info").out


def test_guide_sets_the_plain_backbone_beside_it(fastfair):
    result = fastfair(*QUICK, "--backbone", "jk", "--seeds", 2)
    assert all(word in result.out for word in ("synthetic", "Plain JK", "GUIDE", "Geary's C", "±"))
    assert "GUIDE, seed 1, fairness: 8/8" in result.err


def test_out_keeps_the_results_of_every_run(fastfair, tmp_path):
    first, second = (json.loads(fastfair(*QUICK, "--json", "--out", tmp_path, "--seed", seed).out) for seed in (0, 1))
    assert first["metrics"] != second["metrics"] != second["baselines"]["Plain GCN"]["metrics"]
    assert json.loads((tmp_path / "report.json").read_text()) == second
    assert json.loads((tmp_path / "earlier-1/report.json").read_text()) == first


def test_a_closed_pipe_loses_no_results(fastfair, tmp_path, monkeypatch):
    def closed(*_):
        raise BrokenPipeError

    monkeypatch.setattr("fastfair.cli.results.print_reports", closed)
    fastfair(*QUICK, "--out", tmp_path, fails=True)
    assert (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dataset", "credt"], "Did you mean 'credit'"),
        (["--backbone", "gan"], "backbone must be one of gcn, gin, jk"),
        (["--alpha", "nan"], "alpha must be a finite number"),
        (["--alpha", "1e38"], "non-finite"),
        (["--device", "cuda:99"], "device 'cuda:99' cannot be used"),
        (["--out", __file__], "File exists"),
    ],
)
def test_bad_input_gets_one_message(fastfair, arguments, message):
    result = fastfair(*QUICK, *arguments, fails=True)
    assert message in result.failure
    assert result.out == ""


def test_help_does_not_import_torch():
    assert python("import sys, fastfair.cli; print('torch' in sys.modules)") == "False\n"


def test_the_ops_need_only_torch():
    code = "import sys, fastfair as ff; ff.ops, ff.nn, ff.Similarity; print(*sys.modules)"
    assert not {"torch_geometric", "pandas", "scipy", "pooch", "typer"} & set(python(code).split())


@pytest.mark.parametrize("closed", ["pipe", "descriptor"])
def test_a_closed_standard_error_loses_no_run(tmp_path, closed):
    command = [sys.executable, "-m", "fastfair", *map(str, QUICK), "--json", "--out", tmp_path]
    shell = ["sh", "-c", '"$@" 2>&-', "sh"] if closed == "descriptor" else []
    with subprocess.Popen([*shell, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert json.loads(process.stdout.read()) == json.loads((tmp_path / "report.json").read_text())
    assert process.returncode == 0


@pytest.mark.parametrize("command", ["audit", "train", "predict", "guide", "condense", "compare", "reproduce"])
def test_help_shows_no_python_type(fastfair, command):
    assert "bool" not in fastfair(command, "--help").out.lower()


def test_a_slow_step_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr(output, "SECONDS_UNSEEN", 0)
    with output.working("Reading"):
        while "Reading: " not in (shown := capsys.readouterr().err):
            time.sleep(0.01)
    assert shown.endswith(" s\n")


def test_auditing_a_table_imports_only_what_it_uses(tmp_path):
    (tmp_path / "t.csv").write_text(
        "a,g,y,logit\n" + "".join(f"{n * n % 17},{n % 2},{n % 3 > 0},{n - 9}\n" for n in range(40))
    )
    arguments = ["audit", "--nodes", str(tmp_path / "t.csv"), "--label", "y", "--group", "g", "--scores", "logit"]
    code = f"import sys, fastfair.cli as c; c.app({arguments}, standalone_mode=False); print(*sys.modules)"
    assert not {"torch_geometric", "matplotlib", "sklearn", "scipy", "torch._dynamo"} & set(python(code).split())
