"""Condenses a data set with each seed, and tests a GCN on each result."""

import argparse
import resource
import time

import fastfair as ff
from fastfair.experiments.presets import usual_budget

METHODS = {
    "random": ("random", None),
    "gcond": ("gcond", None),
    "gcare": ("gcond", "adversarial"),
    "doscond": ("doscond", None),
    "doscond-gcare": ("doscond", "adversarial"),
}
SHOWN = ("accuracy", "balanced_accuracy", "delta_sp", "delta_eo", "delta_acc")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, help="instead of the preset's")
    arguments = parser.parse_args()
    data, evaluation = ff.datasets.load(arguments.dataset), ff.experiments.preset("evaluate", arguments.dataset)
    print("method", *SHOWN, "seconds to condense", "peak GB", sep=" | ")
    for name in arguments.methods:
        method, fairness = METHODS[name]
        settings = ff.experiments.preset(method, arguments.dataset) | (
            {"epochs": arguments.epochs} if arguments.epochs else {}
        )
        reports, seconds = [], 0
        for seed in range(arguments.seeds):
            start = time.perf_counter()
            small = ff.condense(data, usual_budget(arguments.dataset, data), method, fairness, seed=seed, **settings)
            seconds += (time.perf_counter() - start) / arguments.seeds
            reports.append(ff.evaluate(small, data, seeds=[seed], **evaluation))
        report, peak = ff.Report.average(reports), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        cells = [f"{100 * report.metrics[key]:.1f} ± {100 * report.std[key]:.1f}" for key in SHOWN]
        print(name, *cells, f"{seconds:.0f}", f"{peak:.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
