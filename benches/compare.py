"""Runs opforge and PyTorch side by side, taking turns, and prints medians and ratios as Markdown."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch_cases

ROOT = Path(__file__).parent.parent
MIB = 1 << 20

Run = dict[str, float]


def build(*arguments: str) -> str:
    """Builds one release target with default flags, and returns its path."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *arguments]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return str([path for message in messages if (path := json.loads(message).get("executable"))][-1])


class Worker:
    """opforge's side, which is benches/worker."""

    def __init__(self) -> None:
        command = [build("--bench", "worker"), "--serve"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, case: str) -> Run:
        assert self.process.stdin and self.process.stdout
        print(case, file=self.process.stdin, flush=True)
        run: Run = json.loads(self.process.stdout.readline() or sys.exit(f"the worker failed on `{case}`"))
        return run


def timed(case: torch_cases.Case) -> Run:
    start = time.perf_counter()
    result = case()
    return {"seconds": time.perf_counter() - start, "check": result.detach().double().abs().mean().item()}


def take_turns(contenders: dict[str, Callable[[], Run]], rounds: int, burst: int = 1) -> dict[str, list[Run]]:
    """Runs each in turn, after one round of warm-up. All must have computed the same thing."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for round_number in range(rounds + 1):
        for name, contender in contenders.items():
            # Lets the last contender's threads stop spinning.
            time.sleep(0.05)
            runs[name] += [contender() for _ in range(burst)][: burst * min(round_number, 1)]
    checks = {name: own[0]["check"] for name, own in runs.items()}
    if not math.isclose(min(checks.values()), max(checks.values()), rel_tol=1e-3):
        sys.exit(f"the results disagree: {checks}")
    return runs


def median(runs: list[Run]) -> float:
    return statistics.median(run["seconds"] for run in runs)


def paired_ratio(runs: list[Run], baseline: list[Run]) -> float:
    """Comparing within each round cancels the machine's slow drifts."""
    return statistics.median(a["seconds"] / b["seconds"] for a, b in zip(runs, baseline, strict=True))


def spread(runs: list[Run]) -> str:
    """The median in milliseconds, with the quartiles."""
    low, middle, high = statistics.quantiles((1e3 * run["seconds"] for run in runs), method="inclusive")
    digits = 1 if middle < 100 else 0
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def compare_ops(rounds: int) -> None:
    worker, rows = Worker(), []
    for name, case in torch_cases.ops().items():
        runs = take_turns({"ours": partial(worker.run, name), "torch": partial(timed, case)}, rounds, burst=5)
        ratio = median(runs["torch"]) / median(runs["ours"])
        rows.append([name, spread(runs["ours"]), spread(runs["torch"]), f"{ratio:.1f}x"])
    print_table(["Forward and backward", "opforge, ms", "PyTorch eager, ms", "Speed-up"], rows)


def compare_gpt2(rounds: int) -> None:
    text, steps = ROOT / "examples/gpt2/story.txt", 4
    command = [build("-p", "gpt2", "--features", "hub"), "--pretrained", torch_cases.PRETRAINED, "--text", str(text)]
    command += ["--batch", "4", "--seq", "128", "--steps", str(steps), "--lr", "1e-4", "--dropout", "0", "--json"]
    ours: list[Run] = []
    theirs: list[Run] = []
    for _ in range(rounds):
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        step = torch_cases.fine_tuning(text.read_text(), batch=4, seq=128)
        own, other = [json.loads(line) for line in lines], [timed(step) for _ in range(steps)]
        if not all(math.isclose(a["loss"], b["check"], rel_tol=1e-3) for a, b in zip(own, other, strict=True)):
            sys.exit(f"the losses disagree: {own} and {other}")
        # The first step allocates the optimizer's state.
        ours, theirs = ours + own[1:], theirs + other[1:]
    row = ["distilgpt2, batch 4 x 128", spread(ours), spread(theirs), f"{median(theirs) / median(ours):.2f}x"]
    print_table(["AdamW step", "opforge, ms", "PyTorch eager, ms", "Speed-up"], [row])


def compare_recompute(rounds: int, plot: Path | None) -> None:
    worker = Worker()
    plain, full = (int(worker.run(f"blocks:768 {policy}")["peak"]) for policy in ["none", "full"])
    settings = {
        "no recompute": "none",
        "selective": "selective",
        "budget of 3/4": str(plain * 3 // 4),
        "budget of 1/2": str(plain // 2),
        "budget of 1/3": str(plain // 3),
        "recompute per block": "full",
        "budget of that peak": str(full),
    }
    contenders: dict[str, Callable[[], Run]] = {
        name: partial(worker.run, f"blocks:768 {setting}") for name, setting in settings.items()
    }
    peers = dict(zip(["PyTorch", "PyTorch, checkpoint per block"], torch_cases.blocks(768), strict=True))
    runs = take_turns(contenders | {name: partial(timed, case) for name, case in peers.items()}, rounds)
    peaks = {name: runs[name][0]["peak"] for name in settings}
    peaks |= {name: torch_cases.peak_bytes(case) for name, case in peers.items()}

    rows = []
    for name, own in runs.items():
        ratio = paired_ratio(own, runs["PyTorch" if name in peers else "no recompute"])
        resident = (
            f"{worker.run(f'blocks:768 {settings[name]} cold')['resident'] / MIB:.0f}" if name in settings else ""
        )
        rows.append([name, f"{peaks[name] / MIB:.0f}", resident, spread(own), f"{ratio:.3f}"])
    print_table(["12 blocks", "Peak, MiB", "Resident growth, MiB", "Step, ms", "Time against none"], rows)
    ratio = paired_ratio(runs["budget of that peak"], runs["recompute per block"])
    print(f"At the same peak, the budget takes {ratio:.3f} of the time of recompute per block.\n")
    if plot:
        draw(plot, {name: (peaks[name] / MIB, median(own)) for name, own in runs.items()})


def compare_planning(rounds: int) -> None:
    """On tiny tensors, all that a budget adds is logging, planning and the overhead of replays."""
    worker, rows = Worker(), []
    for case in ["blocks:12", "chain:1000", "chain:10000", "chain:100000"]:
        half = int(worker.run(case)["peak"]) // 2
        contenders: dict[str, Callable[[], Run]] = {
            "plain": partial(worker.run, case),
            "budget": partial(worker.run, f"{case} {half}"),
        }
        runs = take_turns(contenders, rounds, burst=3)
        added = 1e3 * (median(runs["budget"]) - median(runs["plain"]))
        rows.append([case, spread(runs["plain"]), spread(runs["budget"]), f"{added:.2f}"])
    print_table(["Tiny tensors", "No budget, ms", "Half the peak, ms", "Added, ms"], rows)


def draw(path: Path, points: dict[str, tuple[float, float]]) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    budgets = sorted(point for name, point in points.items() if name.startswith(("budget", "no ")))
    axes.plot(*zip(*budgets, strict=True), "o-", label="opforge, under a budget")
    others = [name for name in points if not name.startswith(("budget", "no "))]
    for name, marker in zip(others, "s^Dv", strict=True):
        axes.plot(*points[name], marker, label=name if name.startswith("PyTorch") else f"opforge, {name}")
    axes.set(xlabel="peak activation memory, MiB", ylabel="step time, s", xlim=0, ylim=0)
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["ops", "gpt2", "recompute", "planning"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="for recompute: where to write an SVG of memory against time")
    args = parser.parse_args()
    os.environ["OPFORGE_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    print(f"PyTorch {torch.__version__}, {args.threads} threads. Times are medians, with quartiles.\n")
    suites: dict[str, Callable[[int], None]] = {
        "ops": compare_ops,
        "gpt2": compare_gpt2,
        "recompute": partial(compare_recompute, plot=args.plot),
        "planning": compare_planning,
    }
    suites[args.suite](args.rounds)


if __name__ == "__main__":
    main()
