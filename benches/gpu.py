"""Times opforge's generated kernels against PyTorch, eager or compiled, and against a plain copy."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
PEERS = {"eager": "PyTorch", "compile": "torch.compile"}
Case = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


def window_attention(x: Tensor, y: Tensor) -> Tensor:
    q, k = (each[:, : min(each.size(1), 512) // 4 * 4].unflatten(1, (4, -1)).transpose(0, 1)[None] for each in (x, y))
    positions = torch.arange(len(x), device=x.device)
    gap = positions[:, None] - positions
    return F.scaled_dot_product_attention(q, k, k, (gap >= 0) & (gap < 256))


# Each with the number of whole matrices that its forward pass must read or write, or 0 if products bound it.
CASES: dict[str, tuple[int, Case]] = {
    "add": (3, lambda x, y, weight, bias, target: x + y),
    "bias": (2, lambda x, y, weight, bias, target: x + bias),
    "gelu": (2, lambda x, y, weight, bias, target: F.gelu(x)),
    "swiglu": (3, lambda x, y, weight, bias, target: F.silu(x) * y),
    "row_sum": (1, lambda x, y, weight, bias, target: x.sum(1)),
    "softmax": (2, lambda x, y, weight, bias, target: x.softmax(1)),
    "rms_norm": (2, lambda x, y, weight, bias, target: F.rms_norm(x, weight.shape, weight, 1e-6)),
    "layer_norm": (2, lambda x, y, weight, bias, target: F.layer_norm(x, weight.shape, weight, bias)),
    "cross_entropy": (1, lambda x, y, weight, bias, target: F.cross_entropy(x, target)),
    "cumsum": (2, lambda x, y, weight, bias, target: x.cumsum(1)),
    "window_attention": (0, lambda x, y, weight, bias, target: window_attention(x, y)),
    "head_loss": (0, lambda x, y, weight, bias, target: F.cross_entropy(F.linear(x, y), target % len(y))),
    "running_sum": (2, lambda x, y, weight, bias, target: x.cumsum(0)),
}


def seconds(run: Callable[[], object], repeats: int) -> float:
    """The median of five rounds, after one that compiles."""
    rounds = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / repeats)
    return statistics.median(rounds[1:])


def time_torch(case: Case, inputs: list[Tensor], repeats: int) -> dict[str, float]:
    run = partial(case, *inputs)
    with torch.no_grad():
        seed, forward = torch.ones_like(run()), seconds(run, repeats)
    both = seconds(lambda: torch.autograd.grad(run(), inputs[:4], seed, allow_unused=True), repeats)
    return {"forward": forward, "both": both}


def time_opforge(args: argparse.Namespace, dtype: str, rows: int, cols: int) -> dict[str, dict[str, float]]:
    cargo = ["cargo", "bench", "--manifest-path", str(Path(__file__).resolve().parents[1] / "Cargo.toml")]
    command = [args.binary] if args.binary else [*cargo, "--features", "cuda", "--bench", "gpu", "--"]
    command += [str(value) for value in (args.device, dtype, rows, cols, args.repeats)]
    return {line.pop("case"): line for line in map(json.loads, subprocess.check_output(command).splitlines())}


def report(args: argparse.Namespace, dtype: str, rows: int, cols: int) -> None:
    ours, device = time_opforge(args, dtype, rows, cols), args.torch_device or args.device
    shapes = [(rows, cols)] * 2 + [(cols,)] * 2
    inputs = [torch.randn(shape, dtype=DTYPES[dtype], device=device, requires_grad=True) for shape in shapes]
    inputs.append(torch.randint(cols, (rows,), device=device))
    copy = seconds(partial(torch.empty_like(inputs[0]).copy_, inputs[0].detach()), args.repeats)

    hardware = torch.cuda.get_device_name() if device.startswith("cuda") else "the CPU"
    print(f"\n{dtype}[{rows}, {cols}], with PyTorch {torch.__version__} on {hardware}.", end=" ")
    print(f"A copy moves {2 * inputs[0].nbytes / copy / 1e9:.0f} GB/s. Times are forward / both ways, in µs.\n")
    print(f"| Op | opforge | {PEERS[args.peer]} | opforge's forward, of copy bandwidth |\n" + "| --- " * 4 + "|")
    for name, (matrices, case) in CASES.items():
        peer = torch.compile(case, backend=args.backend, dynamic=False) if args.peer == "compile" else case
        times = [ours[name], time_torch(peer, inputs, args.repeats)]
        cells = " | ".join(f"{each['forward'] * 1e6:.0f} / {each['both'] * 1e6:.0f}" for each in times)
        share = f"{matrices / 2 * copy / ours[name]['forward']:.0%}" if matrices else ""
        print(f"| {name} | {cells} | {share} |", flush=True)


def shape(text: str) -> tuple[int, int]:
    rows, cols = map(int, text.split("x"))
    return rows, cols


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--torch-device", help="where PyTorch runs, if not on --device")
    parser.add_argument("--peer", choices=PEERS, default="eager")
    parser.add_argument("--backend", default="inductor", help="that of torch.compile")
    parser.add_argument("--binary", help="benches/gpu.rs, already built")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--shapes", nargs="+", type=shape, default=[(16384, 4096), (2048, 50257)], metavar="ROWSxCOLS")
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    for rows, cols in args.shapes:
        for dtype in args.dtypes:
            report(args, dtype, rows, cols)


if __name__ == "__main__":
    main()
