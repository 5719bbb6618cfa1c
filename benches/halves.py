"""Halves against opforge's own f32, and against PyTorch's."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Worker, check_agreement, paired_ratio, print_table, spread, take_turns

OPS = ["add", "swiglu", "gelu", "mish", "snake", "rms_norm", "layer_norm", "softmax", "cross_entropy"]
# The sizes of a product are rows, inputs and outputs.
PRODUCTS = {
    "512 rows by [3072, 768]": "product:512x768x3072",
    "32 rows by the same": "product:32x768x3072",
    "1 row by [49152, 576]": "product:1x576x49152",
}


def rows(works: dict[str, str], variants: list[str], rounds: int, burst: int) -> Iterator[list[str]]:
    """Each work in f32 and in the variants, and then PyTorch's in the first of those."""
    own, peer = {variant: Worker("opforge") for variant in ["f32", *variants]}, Worker("PyTorch")
    for label, work in works.items():
        turns = {variant: partial(worker.run, f"{work}:{variant}") for variant, worker in own.items()}
        runs = take_turns(turns | {"PyTorch": partial(peer.run, f"{work}:{variants[0]}")}, rounds, burst)
        # bf16 has eight bits, and PyTorch rounds to them after each of its ops.
        check_agreement(work, runs, 1e-2)
        single, *halves, theirs = runs.values()
        ratios = [f"{paired_ratio(half, single):.2f}x" for half in halves]
        yield [label, spread(single), *ratios, spread(theirs), f"{paired_ratio(theirs, halves[0]):.2f}x"]


def compare(rounds: int, square: str, model: str) -> None:
    ops = rows({op: f"{op}:{square}" for op in OPS}, ["bf16", "f16"], rounds, burst=3)
    print_table(["Forward and backward", "f32, ms", "bf16", "f16", "PyTorch in bf16, ms", "Lead"], ops)
    products = rows(PRODUCTS, ["bf16", "f16", "mixed", "autocast"], rounds, burst=3)
    forms = ["bf16", "f16", "f32 by bf16", "`Precision::BF16`"]
    print_table(["`linear`", "f32, ms", *forms, "PyTorch in bf16, ms", "Lead"], products)
    if "bf16" not in Path("/proc/cpuinfo").read_text():
        # Without the instructions, PyTorch takes minutes for each step.
        turns = {it: partial(Worker("opforge").run, f"gpt:{model}:{it}") for it in ["f32", "autocast"]}
        single, rounded = take_turns(turns, rounds).values()
        print(f"Under `Precision::BF16` the distilgpt2 step takes {paired_ratio(rounded, single):.2f}x f32's time.\n")
        return
    step = rows({"AdamW step": f"gpt:{model}"}, ["autocast"], rounds, burst=1)
    print_table(["distilgpt2", "f32, ms", "`Precision::BF16`", "PyTorch's autocast, ms", "Lead"], step)
