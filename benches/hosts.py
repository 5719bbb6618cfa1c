"""Our ops inside PyTorch and candle, beside their native speed and the hosts' own forms.

Run `python benches/hosts.py` on a quiet machine, in an environment that has PyTorch and the package that
scripts/torch-package.sh writes.
"""

import argparse
import functools
import time
from collections.abc import Callable

import gallery
import torch
import torch.nn.functional as F
from harness import Run, Worker, check_agreement, median, paired_ratio, print_table, spread, take_turns
from torch import Tensor
from torch_worker import noise

WINDOW, CAP = 128, 30.0
ATTENTION, NORM = (1, 12, 2048, 64), (8192, 2048)
SMALL_CALLS = 2000

Turns = dict[str, Callable[[], Run]]


def banded_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each block of queries sees its own keys and the block before, so that the time is linear as ours is."""

    def blocks(x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, WINDOW))

    def with_earlier(x: Tensor) -> Tensor:
        return torch.cat([blocks(F.pad(x, (0, 0, WINDOW, -WINDOW))), blocks(x)], 3)

    scores = CAP * torch.tanh(blocks(q) @ with_earlier(k).mT * (q.shape[-1] ** -0.5 / CAP))
    i, j = torch.arange(WINDOW)[:, None] + WINDOW, torch.arange(2 * WINDOW)
    exists = torch.arange(scores.shape[2])[:, None, None] * WINDOW + j >= WINDOW
    weights = scores.masked_fill(~((j <= i) & (i - j < WINDOW) & exists), -torch.inf).softmax(-1)
    return (weights @ with_earlier(v)).flatten(2, 3)


def in_torch(function: Callable[..., Tensor], shapes: list[tuple[int, ...]], setting: str) -> Callable[[], Run]:
    inputs = [
        noise(list(shape), salt, 1.0).requires_grad_(setting != "forward") for salt, shape in enumerate(shapes, 1)
    ]
    ones = torch.ones(shapes[0])

    def turn() -> Run:
        start = time.perf_counter()
        result = function(*inputs)
        if setting != "forward":
            result = torch.autograd.grad(result, inputs, ones)[0]
        seconds = time.perf_counter() - start
        # NumPy sums on one thread, so that none of PyTorch's is left spinning.
        return {"seconds": seconds, "check": float((result.numpy().astype("float64") ** 2).sum())}

    return turn


def large(name: str, shape: tuple[int, ...], setting: str, others: Turns, rounds: int) -> None:
    variants = {"native": "native", "ours in candle": "ours"} | ({"candle's own": "own"} if name == "norm" else {})
    lines = {label: f"{name}:{'x'.join(map(str, shape))}:{variant} {setting}" for label, variant in variants.items()}
    turns: Turns = {label: functools.partial(Worker("hosts").run, line) for label, line in lines.items()}
    runs = take_turns(turns | others, rounds, burst=3)
    check_agreement(name, runs)
    rows = ([label, spread(own), f"{1 / paired_ratio(own, runs['native']):.0%}"] for label, own in runs.items())
    print_table([f"{name}, {setting}", "ms", "Of native speed"], rows)


@torch.library.custom_op("bench::bare", mutates_args=())
def bare(gate: Tensor, up: Tensor) -> Tensor:
    return torch.empty_like(gate)


def small(rounds: int) -> None:
    """The bare op computes nothing, and its backward calls it once more, as one that can be traced must."""
    bare.register_autograd(
        lambda ctx, grad: (bare(grad, ctx.saved_tensors[0]), None),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    up, gate = torch.randn(16), torch.randn(16, requires_grad=True)
    uses: dict[str, Callable[[Callable[..., Tensor]], object]] = {
        "forward": lambda op: op(up, up),
        "forward, recorded": lambda op: op(gate, up),
        "forward and backward": lambda op: torch.autograd.grad(op(gate, up), gate, up),
    }

    def turn(use: str, op: Callable[..., Tensor]) -> Run:
        start = time.perf_counter()
        for _ in range(SMALL_CALLS):
            uses[use](op)
        return {"seconds": (time.perf_counter() - start) / SMALL_CALLS}

    def row(use: str) -> list[str]:
        runs = take_turns({"ours": lambda: turn(use, gallery.reglu), "bare": lambda: turn(use, bare)}, rounds)
        return [use, *(f"{median(own) * 1e6:.1f}" for own in runs.values()), f"{paired_ratio(*runs.values()):.2f}x"]

    print_table(["reglu of 16 elements, µs", "ours", "A bare `custom_op`", "Ratio"], map(row, uses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    forms = {
        "ours in PyTorch": lambda q, k, v: gallery.window_attention(q, k, v, WINDOW, CAP),
        "PyTorch, banded": banded_attention,
        "torch.compile, banded": torch.compile(banded_attention),
    }
    for setting in ("forward", "forward and backward"):
        peers = {label: in_torch(form, [ATTENTION] * 3, setting) for label, form in forms.items()}
        large("attention", ATTENTION, setting, peers, rounds)
        ours = in_torch(gallery.plain_rms_norm, [NORM, NORM[1:]], setting)
        large("norm", NORM, setting, {"ours in PyTorch": ours}, rounds)
    small(rounds)


if __name__ == "__main__":
    main()
