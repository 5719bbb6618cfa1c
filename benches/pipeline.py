"""Stages and replicas on two ranks of one thread each: opforge on threads, and PyTorch over gloo on loopback.

Run `python benches/pipeline.py` on a quiet machine. A step is forward and backward over all the microbatches, with no
update. The two frameworks take turns, and each figure is the median over all rounds.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from harness import build
from torch.distributed import pipelining
from torch.multiprocessing.spawn import spawn

RANKS = 2
OVER_TCP = "replicas over TCP"
MPIRUN = f"mpirun -n {RANKS} --oversubscribe --mca btl self,tcp --mca btl_tcp_if_include lo".split()
Times = dict[str, list[float]]
# For each of opforge's schedules, PyTorch's class and the stages of each rank.
SCHEDULES: dict[str, tuple[Any, list[list[int]]]] = {
    "gpipe": (pipelining.ScheduleGPipe, [[0], [1]]),
    "1f1b": (pipelining.Schedule1F1B, [[0], [1]]),
    "interleaved": (pipelining.ScheduleInterleaved1F1B, [[0, 2], [1, 3]]),
    # With one stage on each rank, this is the nearest that PyTorch has.
    "zb-h1": (pipelining.ScheduleInterleavedZeroBubble, [[0], [1]]),
    "zb-v": (pipelining.ScheduleZBVZeroBubble, [[0, 3], [1, 2]]),
}


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = torch.nn.Linear(width, 4 * width)
        self.down = torch.nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.down(torch.nn.functional.gelu(self.up(x)))
        return y + x


def blocks(count: int, width: int) -> torch.nn.Module:
    return torch.nn.Sequential(*(Block(width) for _ in range(count)))


def loss(y: torch.Tensor, _target: torch.Tensor | None = None) -> torch.Tensor:
    return y.square().mean()


def timed(model: torch.nn.Module, steps: int, step: Callable[[], object]) -> list[float]:
    """The seconds of each step, after one to warm up."""
    times = []
    for _ in range(steps + 1):
        model.zero_grad()
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times[1:]


def torch_unsplit(sizes: argparse.Namespace) -> list[float]:
    torch.set_num_threads(1)
    model = blocks(sizes.blocks, sizes.width)
    inputs = [torch.randn(sizes.rows, sizes.width, requires_grad=True) for _ in range(sizes.microbatches)]

    def step() -> None:
        for x in inputs:
            torch.autograd.backward(loss(model(x)))

    return timed(model, sizes.steps, step)


def torch_pipelined(name: str, rank: int, sizes: argparse.Namespace) -> list[float]:
    kind, placement = SCHEDULES[name]
    count, own = RANKS * len(placement[rank]), placement[rank]
    parts = torch.nn.ModuleList(blocks(sizes.blocks // count, sizes.width) for _ in own)
    cpu = torch.device("cpu")
    stages = [pipelining.PipelineStage(part, index, count, cpu) for part, index in zip(parts, own, strict=True)]
    schedule = kind(stages[0] if name in ("gpipe", "1f1b") else stages, sizes.microbatches, loss_fn=loss)
    batch = torch.randn(sizes.microbatches * sizes.rows, sizes.width, requires_grad=True)
    inputs = [batch] if 0 in own else []
    target = torch.zeros(sizes.microbatches) if count - 1 in own else None

    def step() -> None:
        schedule.step(*inputs, target=target, return_outputs=False)
        dist.barrier()

    return timed(parts, sizes.steps, step)


def torch_replicated(sizes: argparse.Namespace) -> list[float]:
    model = torch.nn.parallel.DistributedDataParallel(blocks(sizes.blocks, sizes.width))
    inputs = [torch.randn(sizes.rows, sizes.width, requires_grad=True) for _ in range(sizes.microbatches // RANKS)]

    def step() -> None:
        for x in inputs:
            with contextlib.nullcontext() if x is inputs[-1] else model.no_sync():
                torch.autograd.backward(loss(model(x)))

    return timed(model, sizes.steps, step)


def torch_rank(rank: int, folder: Path, sizes: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS)
    times = {name: torch_pipelined(name, rank, sizes) for name in SCHEDULES}
    times["replicas"] = times[OVER_TCP] = torch_replicated(sizes)
    if rank == 0:
        (folder / "times").write_text(json.dumps(times))
    dist.destroy_process_group()


def run_torch(sizes: argparse.Namespace) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        spawn(torch_rank, args=(Path(folder), sizes), nprocs=RANKS)
        return {"unsplit": torch_unsplit(sizes), **json.loads(Path(folder, "times").read_text())}


def run_opforge(sizes: argparse.Namespace) -> Times:
    numbers = [sizes.blocks, sizes.width, sizes.rows, sizes.microbatches, sizes.steps]
    command = [
        build("--quiet", "--bench", "pipeline", *(["--features", "mpi"] if sizes.mpi else [])),
        *map(str, numbers),
    ]
    times: Times = json.loads(subprocess.check_output(command))
    if sizes.mpi:
        times[OVER_TCP] = json.loads(subprocess.check_output(MPIRUN + command))["replicas"]
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"blocks": 4, "width": 384, "rows": 256, "microbatches": 8, "steps": 3, "rounds": 3}
    for option, default in defaults.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--mpi", action="store_true", help="also time our replicas under OpenMPI, over TCP on loopback")
    sizes = parser.parse_args()
    if sizes.blocks <= 0 or sizes.blocks % (2 * RANKS):
        parser.error(f"--blocks must be a multiple of {2 * RANKS}, so that stages are balanced")
    if sizes.microbatches % RANKS:
        parser.error(f"--microbatches must be a multiple of {RANKS}, so that replicas are balanced")

    runners = {"opforge": run_opforge, "PyTorch": run_torch}
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(sizes.rounds):
        for framework, run in runners.items():
            for name, seconds in run(sizes).items():
                times[framework, name] += seconds

    print("| Split | opforge, ms | Speed-up | PyTorch, ms | Speed-up |\n| --- | --- | --- | --- | --- |")
    for name in ["unsplit", *SCHEDULES, "replicas", *([OVER_TCP] if sizes.mpi else [])]:
        medians = [[statistics.median(times[framework, key]) for key in (name, "unsplit")] for framework in runners]
        print(f"| {name} |", *(f"{own * 1e3:.0f} | {unsplit / own:.2f} |" for own, unsplit in medians))
    ideal = RANKS * sizes.microbatches / (sizes.microbatches + RANKS - 1)
    print(f"\nThe ideal speed-up of 1F1B is {ideal:.2f}. PyTorch is {torch.__version__}.")


if __name__ == "__main__":
    main()
