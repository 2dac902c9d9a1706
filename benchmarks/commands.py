"""Times each command from start to finish, with its peak memory, on small and large graphs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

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
TABLES = [("audit", 1000), ("audit", 200_000), ("train", 100_000), ("train", 1_000_000)]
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


def write_table(path, rows, binary=False):
    """Independent normal columns, which are the hardest case for an index."""
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(rows, 4)) if binary else rng.normal(size=(rows, 14)).round(4)
    logit = (x[:, 0] - x[:, 1] + rng.normal(size=rows) / 4).round(4)
    table = pd.DataFrame(x).add_prefix("x")
    table = table.assign(sex=rng.choice(["F", "M"], rows), label=(logit > rng.logistic(size=rows)) * 1, logit=logit)
    table.to_csv(path, index=False)
    return table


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
    for command, rows in (pair for pair in TABLES if only in f"{pair[0]} table {pair[1]}"):
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := f"{folder}/table.csv", rows)
            roles = ["--label", "label", "--group", "sex", "--scores" if command == "audit" else "--ignore", "logit"]
            run(f"fastfair {command}, a table of {rows:,} rows", "-m", "fastfair", command, "--nodes", path, *roles)


if __name__ == "__main__":
    main()
