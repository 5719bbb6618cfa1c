"""PyTorch's side of the comparisons: the work of benches/worker, on the same values and by the same protocol."""

import argparse
import itertools
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint

# One run, given the line's setting, which returns a tensor by which to check it.
Case = Callable[[str], Tensor]
Forward = Callable[..., Tensor]
# Either torch.compile or nothing.
Wrap = Callable[[Forward], Forward]

HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


def scramble(count: int, salt: int) -> Tensor:
    index = torch.arange(count)
    return (index + salt).mul_(index).mul_(0x1E3779B1).bitwise_right_shift_(16).bitwise_and_(0xFFFF)


def noise(shape: list[int], salt: int, amplitude: float, center: float = 0.0) -> Tensor:
    return scramble(math.prod(shape), salt).float().div_(32768).sub_(1).mul_(amplitude).add_(center).view(shape)


def differentiated(inputs: list[Tensor], forward: Forward) -> Case:
    """Takes the gradients of all inputs, and returns the first."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    out = forward(*inputs)
    upstream = noise(list(out.shape), 5, 1).to(out.dtype)
    return lambda _: torch.autograd.grad(forward(*inputs), inputs, upstream, allow_unused=True)[0]


def on_rows(name: str, variant: str, wrap: Wrap, rows: int, cols: int) -> Case:
    x = noise([cols, rows], 1, 3).t() if variant == "transposed" else noise([rows, cols], 1, 3)
    up = noise([rows, 1 if variant == "broadcast" else cols], 2, 2)
    dtype = HALVES.get(variant, torch.float32)
    inputs = [tensor.to(dtype) for tensor in (x, up, noise([cols], 3, 0.5, 1), noise([cols], 4, 0.1))]
    target, dim = scramble(rows, 6) % cols, 0 if variant == "first" else 1

    def forward(x: Tensor, up: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ops: dict[str, Callable[[], Tensor]] = {
            "swiglu": lambda: F.silu(x) * up,
            "gelu": lambda: F.gelu(x, approximate="tanh"),
            "mish": lambda: F.mish(x),
            "snake": lambda: x + torch.sin(weight * x).square() / weight,
            "rms_norm": lambda: F.rms_norm(x, [cols], weight, 1e-6),
            "layer_norm": lambda: F.layer_norm(x, [cols], weight, bias),
            "softmax": lambda: x.softmax(dim),
            "cross_entropy": lambda: F.cross_entropy(x, target),
            "add": lambda: x + up,
            "sum": lambda: x.sum(dim),
        }
        return ops[name]()

    return differentiated(inputs, wrap(forward))


def with_axes(name: str, wrap: Wrap, rows: int, cols: int) -> Case:
    ids = (scramble(rows * 16, 6) % rows).view(rows, 16)

    def short_filter(x: Tensor, taps: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, 3, 0))
        return taps[0] * x + taps[1] * padded[2:-1] + taps[2] * padded[1:-2] + taps[3] * padded[:-3]

    ops: dict[str, Forward] = {
        "gated_halves": lambda x: F.silu(x[:, : cols // 2]) * x[:, cols // 2 :],
        "short_filter": short_filter,
        "laplacian": lambda x: x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1) - 4 * x,
        "window_mean": lambda x: F.avg_pool2d(x[None], 3, 2)[0],
        "mean_embedding": lambda table: F.embedding_bag(ids, table, mode="mean"),
        "pairwise_l1": partial(torch.cdist, p=1),
    }
    others = {"short_filter": [noise([4, cols], 2, 1)], "pairwise_l1": [noise([rows, cols], 2, 2)]}
    return differentiated([noise([rows, cols], 1, 3), *others.get(name, [])], wrap(ops[name]))


def recur(keep: Tensor, add: Tensor) -> Tensor:
    """The states after each step along the first dimension."""
    state, states = torch.zeros_like(add[0]), []
    for factor, term in zip(keep.unbind(), add.unbind(), strict=True):
        states.append(state := torch.addcmul(term, factor, state))
    return torch.stack(states)


def on_sequence(name: str, wrap: Wrap, steps: int) -> Case:
    def window_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        gap = torch.arange(steps)[:, None] - torch.arange(steps)
        scores = 30 * torch.tanh(q @ k.mT * (q.size(-1) ** -0.5 / 30))
        return scores.masked_fill((gap < 0) | (gap >= 128), -torch.inf).softmax(-1) @ v

    def linear_attention(*inputs: Tensor) -> Tensor:
        q, k, v, gate = (tensor.transpose(0, 1) for tensor in inputs)
        states = recur(gate.sigmoid()[..., None], k[..., None] * v[..., None, :])
        return (q[..., None, :] @ states)[..., 0, :].transpose(0, 1)

    def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]

    target = scramble(steps, 6) % 32000
    qkv, x = [noise([12, steps, 64], salt, 1) for salt in (1, 2, 3)], noise([steps, 512], 1, 1)
    # Compiling a loop of thousands of steps takes too long, so the scans are always eager.
    cases: dict[str, tuple[list[Tensor], Forward]] = {
        "causal_attention": (qkv, wrap(causal_attention)),
        "window_attention": (qkv, wrap(window_attention)),
        "head_loss": ([x, noise([32000, 512], 2, 0.1)], wrap(lambda x, w: F.cross_entropy(F.linear(x, w), target))),
        "gated_recurrence": ([x, noise([steps, 512], 2, 3)], lambda x, z: recur(z.sigmoid(), (1 - z.sigmoid()) * x)),
        "linear_attention": ([noise([4, steps, 64], salt, 1) for salt in (1, 2, 3, 4)], linear_attention),
    }
    return differentiated(*cases[name])


def attention(*shape: int) -> Case:
    inputs = [noise(list(shape), salt, 1) for salt in (1, 2, 3)]
    return differentiated(inputs, partial(F.scaled_dot_product_attention, is_causal=True))


def conv2d(images: int, inputs: int, side: int, outputs: int, kernel: int, stride: int, groups: int) -> Case:
    x, weight = noise([images, inputs, side, side], 1, 1), noise([outputs, inputs // groups, kernel, kernel], 2, 0.1)
    forward = partial(F.conv2d, stride=stride, padding=kernel // 2, groups=groups)
    return differentiated([x, weight, noise([outputs], 3, 0.1)], forward)


def vision(name: str, images: int, channels: int, side: int) -> Case:
    if name.startswith("cdist"):
        points = [noise([images, side, channels], salt, 1) for salt in (1, 2)]
        return differentiated(points, partial(torch.cdist, p=float(name.partition("_")[2] or 2)))
    x = noise([images, channels, side, side, *[side] * (name == "conv3d")], 1, 1)
    if name == "resnet":
        return resnet(x)
    cases: dict[str, tuple[list[Tensor], Forward]] = {
        "batch_norm": (
            [noise([channels], 3, 0.5, 1), noise([channels], 4, 0.1)],
            lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
        ),
        "enlarge": ([], partial(F.interpolate, size=2 * side, mode="bilinear")),
        "shrink": ([], partial(F.interpolate, size=5 * side // 8, mode="bilinear")),
        "grid_sample": ([noise([images, side, side, 2], 2, 1.05)], partial(F.grid_sample, align_corners=False)),
        "conv_transpose": (
            [noise([channels, channels // 2, 4, 4], 2, 0.1), noise([channels // 2], 3, 0.1)],
            partial(F.conv_transpose2d, stride=2, padding=1),
        ),
        "conv3d": ([noise([channels, channels, 3, 3, 3], 2, 0.1)], partial(F.conv3d, padding=1)),
    }
    others, forward = cases[name]
    return differentiated([x, *others], forward)


def resnet(images: Tensor) -> Case:
    def unit(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        conv.weight.data = noise(list(conv.weight.shape), 2, 0.05)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs))

    def block(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
        stride = outputs // inputs
        residual = nn.Sequential(unit(inputs, outputs, 3, stride), nn.ReLU(True), unit(outputs, outputs, 3, 1))
        return residual, unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    stem = nn.Sequential(unit(images.size(1), 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    body = list(itertools.starmap(block, itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512])))
    head, labels = noise([1000, 512], 3, 0.05).requires_grad_(), scramble(len(images), 6) % 1000
    params = [param for part in itertools.chain([stem], *body) for param in part.parameters()]
    optimizer = torch.optim.SGD([head, *params], lr=1e-5, momentum=0.9, fused=True)

    def step(_: str) -> Tensor:
        x = stem(images)
        for residual, shortcut in body:
            x = residual(x).add_(shortcut(x)).relu_()
        loss = F.cross_entropy(F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), head), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def product(variant: str, rows: int, inputs: int, outputs: int) -> Case:
    dtype = HALVES.get(variant, torch.float32)
    x, weight = noise([rows, inputs], 1, 1).to(dtype), noise([outputs, inputs], 2, 0.1).to(dtype)
    return lambda _: F.linear(x, weight)


def chain(length: int) -> Case:
    x = noise([16], 1, 1).requires_grad_()

    def step(_: str) -> Tensor:
        h = x
        for _pair in range(length // 2):
            h = h.sin() * 1.001
        loss = h.sum()
        torch.autograd.backward(loss)
        return loss.detach()

    return step


def affine(weight: Tensor) -> list[Tensor]:
    return [weight.requires_grad_(), noise([len(weight)], 2, 0.02).requires_grad_()]


class Block:
    def __init__(self, width: int) -> None:
        self.norms = [affine(noise([width], 3, 0.1, 1)) for _ in range(2)]
        shapes = [[3 * width, width], [width, width], [4 * width, width], [width, 4 * width]]
        self.linears = [affine(noise(shape, 4, 0.02)) for shape in shapes]

    def __call__(self, x: Tensor) -> Tensor:
        (batch, seq, _), (qkv, project, widen, narrow) = x.shape, self.linears
        heads = F.linear(self.norm(x, 0), *qkv).view(batch, seq, -1, 64).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + F.linear(mixed.transpose(1, 2).reshape(x.shape), *project)
        return x + F.linear(F.gelu(F.linear(self.norm(x, 1), *widen), approximate="tanh"), *narrow)

    def norm(self, x: Tensor, index: int) -> Tensor:
        weight, bias = self.norms[index]
        return F.layer_norm(x, weight.shape, weight, bias)


def training(variant: str, wrap: Wrap, batch: int, seq: int, width: int, layers: int, vocab: int) -> Case:
    tokens, positions = noise([vocab, width], 5, 0.02).requires_grad_(), noise([1024, width], 6, 0.02).requires_grad_()
    model, (gain, shift) = [Block(width) for _ in range(layers)], affine(noise([width], 3, 0.1, 1))
    in_blocks = [tensor for block in model for pair in block.norms + block.linears for tensor in pair]
    optimizer = torch.optim.AdamW([tokens, positions, gain, shift, *in_blocks], lr=1e-4, fused=True)
    ids, targets = (scramble(batch * seq, salt) % vocab for salt in (7, 8))

    @wrap
    def forward() -> Tensor:
        x = F.embedding(ids.view(batch, seq), tokens) + positions[:seq]
        for block in model:
            x = block(x)
        return F.cross_entropy(F.linear(F.layer_norm(x, [width], gain, shift).flatten(0, 1), tokens), targets)

    def step(_: str) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=variant == "autocast"):
            loss = forward()
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def blocks(*shape: int) -> Case:
    """Twelve blocks. The setting `full` puts each under a checkpoint."""
    model, tokens = [Block(shape[-1]) for _ in range(12)], noise(list(shape), 1, 1)

    def step(setting: str) -> Tensor:
        x = tokens
        for block in model:
            x = checkpoint(block, x, use_reentrant=False) if setting == "full" else block(x)
        loss = x.square().mean()
        torch.autograd.backward(loss)
        return loss

    return step


def peak_bytes(case: Case, setting: str) -> int:
    """The most that a warmed-up case has allocated at once, by PyTorch's profiler."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        case(setting)
    assert profiler.profiler and profiler.profiler.kineto_results
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return int(max(itertools.accumulate(changes)))


def prepare(work: str, wrap: Wrap) -> Case:
    name, sizes, variant = (*work.split(":"), "")[:3]
    makers: dict[str, Callable[..., Case]] = {
        "gpt": partial(training, variant, wrap),
        "product": partial(product, variant),
        "blocks": blocks,
        "chain": chain,
        "axes": partial(with_axes, variant, wrap),
        "sequence": partial(on_sequence, variant, wrap),
        "vision": partial(vision, variant),
        "attention": attention,
        "conv2d": conv2d,
    }
    return makers.get(name, partial(on_rows, name, variant, wrap))(*map(int, sizes.split("x")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true")
    wrap: Wrap = partial(torch.compile, dynamic=False) if parser.parse_args().compile else lambda forward: forward
    cases: dict[str, Case] = {}
    for line in sys.stdin:
        work, setting, extra = (*line.split(), "", "")[:3]
        if work not in cases:
            cases.clear()
            # Or it would stop compiling a function that it has seen too many forms of.
            torch.compiler.reset()
            cases[work] = prepare(work, wrap)
        start = time.perf_counter()
        result = cases[work](setting)
        run = {"seconds": time.perf_counter() - start, "check": result.detach().double().abs().mean().item()}
        del result
        print(json.dumps(run | {"peak": peak_bytes(cases[work], setting)} if extra == "peak" else run), flush=True)


if __name__ == "__main__":
    main()
