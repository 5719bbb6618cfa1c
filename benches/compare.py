"""Runs opforge beside PyTorch, torch.compile, JAX, candle and burn, and prints medians, spreads and ratios."""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

import halves
import recompute
from harness import Run, Worker, check_agreement, command, median, paired_ratio, print_table, spread, take_turns

EVERYONE = ["opforge", "PyTorch", "torch.compile", "JAX", "candle", "burn"]
SQUARE = "2048x2048"
# For each op, how many tensors of its size a fused forward and backward must read or write.
PASSES = {
    "swiglu": 8,
    "gelu": 5,
    "mish": 5,
    "snake": 5,
    "rms_norm": 5,
    "layer_norm": 5,
    "softmax": 5,
    "cross_entropy": 3,
}
# Batch, sequence, width, layers and vocabulary.
DISTILGPT2 = "4x128x768x6x50257"
# The sizes of a convolution are images, channels, side, filters, kernel, stride and groups.
OTHER_WORK = {
    "causal attention, 12 heads of 1,024 x 64": "attention:1x12x1024x64",
    "conv2d 3 x 3, 64 channels of 56 x 56": "conv2d:8x64x56x64x3x1x1",
    "conv2d 3 x 3, 256 channels of 14 x 14": "conv2d:8x256x14x256x3x1x1",
    "conv2d 1 x 1, 256 channels to 64": "conv2d:8x256x56x64x1x1x1",
    "conv2d 7 x 7 of stride 2, on 224 x 224": "conv2d:8x3x224x64x7x2x1",
    "conv2d 3 x 3, depthwise": "conv2d:8x96x56x96x3x1x96",
    **{f"{op}, x transposed": f"{op}:{SQUARE}:transposed" for op in ["add", "swiglu", "gelu", "softmax"]},
    **{f"{op}, one value for each row": f"{op}:{SQUARE}:broadcast" for op in ["add", "swiglu"]},
    **{f"{op}, over the first dimension": f"{op}:{SQUARE}:first" for op in ["sum", "softmax"]},
    **{f"{op}, rows of 64": f"{op}:65536x64" for op in ["layer_norm", "softmax"]},
    **{f"{op}, rows of 50,257": f"{op}:128x50257" for op in ["softmax", "cross_entropy"]},
    "GPT step at width 128, 4 layers, batch 8 x 64": "gpt:8x64x128x4x256",
}
AXES_WORK = {
    "SwiGLU of a tensor's two halves": f"{SQUARE}:gated_halves",
    "causal filter of 4 taps for each column": f"{SQUARE}:short_filter",
    "five-point Laplacian that wraps": f"{SQUARE}:laplacian",
    "mean of 3 x 3 windows at stride 2": f"{SQUARE}:window_mean",
    "mean of 16 embeddings, 8,192 words of 128": "8192x128:mean_embedding",
    "pairwise L1 distance, 1,024 points of 64": "1024x64:pairwise_l1",
}
# The sizes are images, channels and side, or for distances the batch, the width and the points.
VISION_WORK = {
    "batch norm, 32 x 64 x 56 x 56": "32x64x56:batch_norm",
    "batch norm, 32 x 512 x 7 x 7": "32x512x7:batch_norm",
    "bilinear, 8 x 64 planes from 64 to 128": "8x64x64:enlarge",
    "bilinear, 8 x 3 planes from 512 to 320": "8x3x512:shrink",
    "`grid_sample`, 8 x 32 x 64 x 64": "8x32x64:grid_sample",
    "`grid_sample`, 8 x 3 x 256 x 256": "8x3x256:grid_sample",
    "transposed 4 x 4 of stride 2, 128 channels of 32 x 32": "8x128x32:conv_transpose",
    "transposed 4 x 4 of stride 2, 512 channels of 8 x 8": "16x512x8:conv_transpose",
    "`conv3d`, 32 channels of 24 x 24 x 24": "2x32x24:conv3d",
    "`cdist`, 2,048 points of 128": "1x128x2048:cdist",
    "`cdist` of order 1, 1,024 points of 64": "1x64x1024:cdist_1",
    "`cdist` of order 3, 512 points of 64": "1x64x512:cdist_3",
    "ResNet-18, SGD step on 16 x 224 x 224": "16x3x224:resnet",
}
STEPS = 2048
SEQUENCE_WORK = {
    "causal attention": "causal_attention",
    "capped attention in a window of 128": "window_attention",
    "`linear_cross_entropy`": "head_loss",
    "gated recurrence": "gated_recurrence",
    "gated linear attention": "linear_attention",
}
# What opforge has besides for the same work.
STANDARD_FORMS = {"causal_attention": "attention_kernel", "head_loss": "head_in_two_ops"}


def race(workers: list[Worker], work: str, rounds: int, burst: int) -> dict[str, list[Run]]:
    runs = take_turns({worker.name: partial(worker.run, work) for worker in workers}, rounds, burst)
    check_agreement(work, runs)
    return runs


def lead(runs: dict[str, list[Run]]) -> float:
    """How many times as fast as the fastest peer opforge is."""
    return min(paired_ratio(own, runs["opforge"]) for name, own in runs.items() if name != "opforge")


def row(label: str, runs: dict[str, list[Run]]) -> list[str]:
    return [label, *map(spread, runs.values()), f"{lead(runs):.2f}x"]


def compare_ops(rounds: int) -> None:
    workers = [Worker(name) for name in EVERYONE]
    races = {op: race(workers, f"{op}:{SQUARE}", rounds, burst=3) for op in PASSES}
    rows = [row(op, runs) for op, runs in races.items()]
    rows.append(
        ["geometric mean", *[""] * len(workers), f"{statistics.geometric_mean(map(lead, races.values())):.2f}x"]
    )
    print_table(["Forward and backward, ms", *EVERYONE, "Lead"], rows)
    # Compiling a thousand ops takes minutes, and leaves no ops to count.
    eager = [worker for worker in workers if worker.name not in ("torch.compile", "JAX")]
    runs = race(eager, "chain:1000", rounds, burst=10)
    print_table(["Overhead, µs for each op", *runs, "Lead"], [row("1,000 ops on 16 elements", runs)])


def compare_gpt2(rounds: int) -> None:
    workers, products = [Worker(name) for name in EVERYONE], Worker("opforge")
    turns = {worker.name: partial(worker.run, f"gpt:{DISTILGPT2}") for worker in workers}
    runs = take_turns({"products": partial(products.run, f"gemms:{DISTILGPT2}")} | turns, rounds)
    alone = runs.pop("products")
    check_agreement("distilgpt2", runs)
    peaks = [worker.resident() / (1 << 30) for worker in workers]
    memory = ["Peak resident, GiB", *(f"{peak:.2f}" for peak in peaks), f"{min(peaks[1:]) / peaks[0]:.2f}x"]
    print_table(["distilgpt2", *EVERYONE, "Lead"], [row("AdamW step, ms", runs), memory])
    ratio = paired_ratio(runs["opforge"], alone)
    print(f"The step takes {ratio:.2f}x the time of its matrix products alone, {spread(alone)} ms.\n")


def compare_others(rounds: int) -> None:
    workers = [Worker(name) for name in EVERYONE[:2]]
    rows = (row(label, race(workers, work, rounds, burst=3)) for label, work in OTHER_WORK.items())
    print_table(["Forward and backward, ms", *EVERYONE[:2], "Lead"], rows)


def compare_axes(rounds: int) -> None:
    workers = [Worker(name) for name in EVERYONE[:3]]
    rows = (row(label, race(workers, f"axes:{work}", rounds, burst=3)) for label, work in AXES_WORK.items())
    print_table(["Forward and backward, ms", *EVERYONE[:3], "Lead"], rows)


def compare_vision(rounds: int) -> None:
    workers = [Worker(name) for name in EVERYONE[:2]]
    rows = (row(label, race(workers, f"vision:{work}", rounds, burst=2)) for label, work in VISION_WORK.items())
    print_table(["Forward and backward, ms", *EVERYONE[:2], "Lead"], rows)


def compare_sequences(rounds: int) -> None:
    workers = [Worker(name) for name in EVERYONE[:3]]
    rows = (row(label, race(workers, f"sequence:{STEPS}:{work}", rounds, 1)) for label, work in SEQUENCE_WORK.items())
    print_table(["Forward and backward, ms", *EVERYONE[:3], "Lead"], rows)
    print_table(["The formula", "Against", "Time", "Peak, MiB"], sequence_rows(rounds))


def sequence_rows(rounds: int) -> Iterator[list[str]]:
    """Each formula against the standard ops that do the same, or else at ten times the length against itself."""
    first, second = Worker("opforge"), Worker("opforge")
    for label, work in SEQUENCE_WORK.items():
        other = STANDARD_FORMS.get(work)
        own, base = f"sequence:{STEPS if other else 10 * STEPS}:{work}", f"sequence:{STEPS}:{other or work}"
        runs = take_turns({"own": partial(first.run, own), "base": partial(second.run, base)}, rounds, burst=2)
        peaks = " against ".join(f"{each[-1]['peak'] / (1 << 20):.0f}" for each in runs.values())
        names = [label, "standard ops"] if other else [f"{label}, 10x as long", "itself"]
        yield [*names, f"{paired_ratio(runs['own'], runs['base']):.2f}x", peaks]


def bandwidth_rows(rounds: int) -> Iterator[list[str]]:
    sizes, (copier, *workers) = [SQUARE, "20480x2048"], [Worker("opforge") for _ in range(3)]
    for op, passes in PASSES.items():
        turns = {size: partial(worker.run, f"{op}:{size}") for size, worker in zip(sizes, workers, strict=True)}
        runs = take_turns(turns | {"copy": partial(copier.run, f"copy:{sizes[1]}")}, rounds, burst=2)
        moved, copied = passes * 2048 * 2048 * 4 / median(runs[SQUARE]), 2 * 20480 * 2048 * 4 / median(runs["copy"])
        growth = paired_ratio(runs[sizes[1]], runs[SQUARE])
        yield [op, f"{moved / 1e9:.1f}", f"{moved / copied:.0%} of {copied / 1e9:.1f}", f"{growth:.1f}x"]


def compare_bandwidth(rounds: int) -> None:
    print_table(["Forward and backward", "GB/s", "Of a copy's", "Time for 10x the rows"], bandwidth_rows(rounds))


def main() -> None:
    suites: dict[str, Callable[[int], None]] = {
        "ops": compare_ops,
        "gpt2": compare_gpt2,
        "halves": lambda rounds: halves.compare(rounds, SQUARE, DISTILGPT2),
        "others": compare_others,
        "axes": compare_axes,
        "vision": compare_vision,
        "sequences": compare_sequences,
        "bandwidth": compare_bandwidth,
        "recompute": lambda rounds: recompute.compare_policies(rounds, args.plot),
        "planning": recompute.compare_planning,
    }
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="for recompute: where to write an SVG of memory against time")
    args = parser.parse_args()
    chosen = args.suites or list(suites)
    if unknown := set(chosen) - set(suites):
        parser.error(f"there is no suite {unknown.pop()}")
    if args.rounds < 2 or args.threads < 1:
        parser.error("it takes at least two rounds and one thread")
    for library in ["OPFORGE", "OMP", "MKL", "RAYON", "CANDLE"]:
        os.environ[f"{library}_NUM_THREADS"] = str(args.threads)
    # Builds come first, so that none runs beside a measurement.
    for contender in EVERYONE if {"ops", "gpt2"} & set(chosen) else ["opforge"]:
        command(contender)
    print(f"PyTorch {version('torch')}, JAX {version('jax')}, {args.threads} threads.")
    print("Medians ± half the distance between the quartiles.\n")
    for name in chosen:
        suites[name](args.rounds)


if __name__ == "__main__":
    main()
