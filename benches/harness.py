"""Starts the contenders, has them take turns, and prints tables. benches/worker/protocol.rs has the protocol."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).parent
MIB = 1 << 20

Run = dict[str, float]


def build(*arguments: str, **environment: str) -> str:
    """Builds one release target, and returns its path."""
    cargo = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *arguments]
    messages = subprocess.check_output(cargo, cwd=BENCHES, env=os.environ | environment, text=True).splitlines()
    return str([path for message in messages if (path := json.loads(message).get("executable"))][-1])


@cache
def command(contender: str) -> list[str]:
    if contender == "opforge":
        return [build("--bench", "worker"), "--serve"]
    if contender in ("candle", "burn"):
        # They get the flag that their manuals advise. opforge gets none.
        target = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve() / "peers"
        place = ["--manifest-path", "peers/Cargo.toml", "--target-dir", str(target)]
        return [build(*place, "--bin", contender, RUSTFLAGS="-C target-cpu=native")]
    if contender == "hosts":
        target = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve()
        return [
            build("--manifest-path", "../hosts/Cargo.toml", "--target-dir", str(target), "--bench", "worker"),
            "--serve",
        ]
    if contender == "JAX":
        return [sys.executable, str(BENCHES / "jax_worker.py")]
    return [
        sys.executable,
        str(BENCHES / "torch_worker.py"),
        *{"PyTorch": [], "torch.compile": ["--compile"]}[contender],
    ]


class Worker:
    """One contender's process, which ends when this is dropped."""

    def __init__(self, contender: str) -> None:
        self.name = contender
        line = command(contender)
        if contender == "JAX":
            # It has no setting for its threads, and starts one for each core that it may use.
            cores = sorted(os.sched_getaffinity(0))[: int(os.environ["OMP_NUM_THREADS"])]
            line = ["taskset", "--cpu-list", ",".join(map(str, cores)), *line]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, line: str) -> Run:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        run: Run = json.loads(self.process.stdout.readline() or sys.exit(f"{self.name} failed on `{line}`"))
        return run

    def resident(self, field: str = "VmHWM") -> float:
        """Its peak resident bytes, as Linux counts them, or with `VmRSS` the present ones."""
        status = Path(f"/proc/{self.process.pid}/status").read_text().split()
        return 1024 * float(status[status.index(f"{field}:") + 1])

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def __del__(self) -> None:
        if hasattr(self, "process"):
            self.process.communicate()


def take_turns(turns: Mapping[str, Callable[[], Run]], rounds: int, burst: int = 1) -> dict[str, list[Run]]:
    """Runs each in turn, after one round of warm-up."""
    runs: dict[str, list[Run]] = {name: [] for name in turns}
    for _ in range(rounds + 1):
        for name, turn in turns.items():
            # Lets the last contender's threads stop spinning.
            time.sleep(0.05)
            runs[name] += [turn() for _ in range(burst)]
    return {name: own[burst:] for name, own in runs.items()}


def check_agreement(work: str, runs: Mapping[str, list[Run]], tolerance: float = 1e-3) -> None:
    for results in zip(*runs.values(), strict=True):
        checks = [result["check"] for result in results]
        if not all(math.isclose(check, checks[0], rel_tol=tolerance) for check in checks):
            sys.exit(f"the results of {work} disagree: {dict(zip(runs, checks, strict=True))}")


def median(runs: list[Run]) -> float:
    return statistics.median(run["seconds"] for run in runs)


def paired_ratio(runs: list[Run], baseline: list[Run]) -> float:
    """Comparing within each round cancels the machine's slow drifts."""
    return statistics.median(a["seconds"] / b["seconds"] for a, b in zip(runs, baseline, strict=True))


def spread(runs: list[Run]) -> str:
    """The median in milliseconds, and half the distance between the quartiles."""
    low, middle, high = statistics.quantiles((1e3 * run["seconds"] for run in runs), method="inclusive")
    return f"{middle:.{(middle < 100) + (middle < 1)}f} ±{(high - low) / 2 / middle:.0%}"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
