"""PyTorch's side of compare.py: the same work as benches/worker, on the same values."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint

PRETRAINED = "distilbert/distilgpt2"

# One forward and backward pass, which returns a tensor by which to check it.
Case = Callable[[], Tensor]


def wave(shape: list[int], amplitude: float, offset: float = 0.0) -> Tensor:
    steps = torch.arange(math.prod(shape), dtype=torch.float64)
    return (((steps.square() * 1e-3).sin() * amplitude).float().reshape(shape) + offset).requires_grad_()


def ops(side: int = 2048) -> dict[str, Case]:
    x, up, weight, bias = wave([side, side], 3), wave([side, side], 2), wave([side], 0.5, 1), wave([side], 0.1)
    upstream, target = wave([side, side], 1).detach().flip(1), torch.arange(side)
    forwards: dict[str, Case] = {
        "swiglu": lambda: F.silu(x) * up,
        "gelu": lambda: F.gelu(x, approximate="tanh"),
        "mish": lambda: F.mish(x),
        "snake": lambda: x + torch.sin(weight * x).square() / weight,
        "rms_norm": lambda: F.rms_norm(x, [side], weight, 1e-6),
        "layer_norm": lambda: F.layer_norm(x, [side], weight, bias),
        "softmax": lambda: x.softmax(-1),
        "cross_entropy": lambda: F.cross_entropy(x, target),
    }

    def step(forward: Case) -> Tensor:
        out = forward()
        return torch.autograd.grad(out, [x, up, weight, bias], upstream if out.ndim else None, allow_unused=True)[0]

    return {name: partial(step, forward) for name, forward in forwards.items()}


class Block:
    def __init__(self, width: int) -> None:
        self.norms = [(wave([width], 0.1, 1), wave([width], 0.02)) for _ in range(2)]
        sizes = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
        self.linears = [(wave([outputs, inputs], 0.02), wave([outputs], 0.02)) for outputs, inputs in sizes]

    def __call__(self, x: Tensor) -> Tensor:
        (batch, seq, width), (qkv, project, widen, narrow) = x.shape, self.linears
        heads = F.linear(F.layer_norm(x, [width], *self.norms[0]), *qkv).view(batch, seq, 36, -1).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + F.linear(mixed.transpose(1, 2).reshape(x.shape), *project)
        hidden = F.gelu(F.linear(F.layer_norm(x, [width], *self.norms[1]), *widen), approximate="tanh")
        return x + F.linear(hidden, *narrow)


def blocks(width: int) -> list[Case]:
    """Twelve GPT-2 blocks: as they are, and each under a checkpoint."""
    model, tokens = [Block(width) for _ in range(12)], wave([4, width // 6, width], 1).detach()

    def step(checkpointed: bool) -> Tensor:
        x = tokens
        for block in model:
            x = checkpoint(block, x, use_reentrant=False) if checkpointed else block(x)
        loss = x.square().mean()
        torch.autograd.backward(loss)
        return loss

    return [partial(step, False), partial(step, True)]


def peak_bytes(case: Case) -> float:
    """The most that a warmed-up case has allocated at once, by PyTorch's profiler."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        case()
    assert profiler.profiler and profiler.profiler.kineto_results
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return float(max(itertools.accumulate(changes)))


def fine_tuning(text: str, batch: int, seq: int) -> Case:
    """AdamW steps of the pretrained model, on the batches that examples/gpt2 makes of the text."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    # It loads in evaluation mode, which only turns dropout off.
    model = AutoModelForCausalLM.from_pretrained(PRETRAINED, attn_implementation="sdpa")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    tokens = torch.tensor(AutoTokenizer.from_pretrained(PRETRAINED)(text)["input_ids"])
    size = batch * (seq + 1)
    batches = itertools.cycle(tokens[: len(tokens) // size * size].view(-1, batch, seq + 1))

    def step() -> Tensor:
        windows = next(batches)
        loss = F.cross_entropy(model(windows[:, :-1], use_cache=False).logits.flatten(0, 1), windows[:, 1:].flatten())
        torch.autograd.backward(loss)
        torch.nn.utils.get_total_norm([weight.grad for weight in model.parameters() if weight.grad is not None])
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step
