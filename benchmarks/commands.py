"""Times each command from start to finish, with its peak memory, on small and large graphs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

LOAD = "import fastfair as ff, torch; data = ff.datasets.load('{}')"
LOSS = """
fairness = ff.nn.FairnessLoss(ff.Similarity.from_graph(data.edge_index, data.num_nodes), data.group)
fairness(torch.randn(data.num_nodes, 40, requires_grad=True)).backward()
"""
AUDIT = "\nff.audit(torch.randn(data.num_nodes, 40), data)"
SCRIPTS = {
    "Loading ogbn-arxiv": LOAD.format("ogbn-arxiv"),
    "That, and the fairness loss at width 40": LOAD.format("ogbn-arxiv") + LOSS,
    "That, and an audit of 40 classes": LOAD.format("ogbn-arxiv") + AUDIT,
}
COMMANDS = [
    "--help",
    "info",
    "guide --dataset german",
    "guide --dataset credit",
    "train --dataset german",
    "train --dataset credit",
    "train --dataset credit-dense",
    "train --dataset pokec-n",
    "train --dataset ogbn-arxiv --epochs 20",
    "condense --dataset cora --method direct",
    "condense --dataset recidivism --method direct --no-whole",
    "condense --dataset ogbn-arxiv --method direct --no-whole --seeds 1",
    "reproduce guide --dataset pokec-n --backbone gcn --seeds 1 --epochs 50 --out {}",
    "reproduce guide --dataset ogbn-arxiv --backbone gcn --seeds 1 --epochs 10 --out {}",
    "reproduce gcare --dataset ogbn-arxiv --method doscond+adversarial --seeds 1 --epochs 20 --out {}",
]


def run(label, *arguments):
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, *arguments], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        failure = f" | failed: {log.read()[-300:]}" if status else ""
    print(f"{label} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss * 1024 / 1e9:.2f} GB{failure}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the commands")
    only = parser.parse_args().only
    for label, script in SCRIPTS.items():
        if only in script:
            run(label, "-c", script)
    for command in (command for command in COMMANDS if only in command):
        with tempfile.TemporaryDirectory() as folder:
            run(f"fastfair {command.removesuffix(' --out {}')}", "-m", "fastfair", *command.format(folder).split())


if __name__ == "__main__":
    main()
