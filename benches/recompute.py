"""What recompute saves in memory, and what it costs in time."""

from functools import partial
from pathlib import Path

from harness import MIB, Worker, check_agreement, median, paired_ratio, print_table, spread, take_turns

BLOCKS = "blocks:4x128x768"


def compare_policies(rounds: int, plot: Path | None) -> None:
    ours, torch = Worker("opforge"), Worker("PyTorch")
    ours.run(BLOCKS)
    plain, full = (int(ours.run(f"{BLOCKS} {policy}")["peak"]) for policy in ["none", "full"])
    settings = {
        "no recompute": "none",
        "selective": "selective",
        "budget of 3/4": str(plain * 3 // 4),
        "budget of 1/2": str(plain // 2),
        "budget of 1/3": str(plain // 3),
        "recompute per block": "full",
        "budget of that peak": str(full),
    }
    peers = {"PyTorch": "none", "PyTorch, checkpoint per block": "full"}
    turns = {name: partial(ours.run, f"{BLOCKS} {setting}") for name, setting in settings.items()}
    turns |= {name: partial(torch.run, f"{BLOCKS} {setting}") for name, setting in peers.items()}
    runs = take_turns(turns, rounds)
    check_agreement(BLOCKS, runs)
    peaks = {name: runs[name][0]["peak"] for name in settings}
    peaks |= {name: torch.run(f"{BLOCKS} {setting} peak")["peak"] for name, setting in peers.items()}

    rows = []
    for name, own in runs.items():
        ratio = paired_ratio(own, runs["PyTorch" if name in peers else "no recompute"])
        resident = f"{resident_growth(ours, settings[name]) / MIB:.0f}" if name in settings else ""
        rows.append([name, f"{peaks[name] / MIB:.0f}", resident, spread(own), f"{ratio:.3f}"])
    print_table(["12 blocks", "Peak, MiB", "Resident growth, MiB", "Step, ms", "Time against none"], rows)
    ratio = paired_ratio(runs["budget of that peak"], runs["recompute per block"])
    print(f"At the same peak, the budget takes {ratio:.3f} of the time of recompute per block.\n")
    if plot:
        draw(plot, {name: (peaks[name] / MIB, median(own)) for name, own in runs.items()})


def resident_growth(worker: Worker, setting: str) -> float:
    """Over a step that starts with no cached buffers."""
    worker.run(f"{BLOCKS} release")
    worker.forget_peak()
    before = worker.resident("VmRSS")
    worker.run(f"{BLOCKS} {setting}")
    return worker.resident() - before


def compare_planning(rounds: int) -> None:
    """On tiny tensors, all that a budget adds is logging, planning and the overhead of replays."""
    worker, rows = Worker("opforge"), []
    for work in ["blocks:4x2x12", "chain:1000", "chain:10000", "chain:100000"]:
        half = int(worker.run(work)["peak"]) // 2
        turns = {"plain": partial(worker.run, work), "budget": partial(worker.run, f"{work} {half}")}
        runs = take_turns(turns, rounds, burst=3)
        added = 1e3 * (median(runs["budget"]) - median(runs["plain"]))
        rows.append([work, spread(runs["plain"]), spread(runs["budget"]), f"{added:.2f}"])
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
