"""Small arguments for each op of the package `gallery`."""

import os

import gallery
import torch

DEVICE = os.environ.get("OPFORGE_TEST_DEVICE", "cpu")
INEXACT = {"fake_quantize"}
RANDOM = {"bias_dropout_add", "noisy"}


def floats(*shape, dtype=torch.float64, trainable=True):
    return torch.randn(shape, dtype=dtype, device=DEVICE).requires_grad_(trainable)


def arguments(name, dtype=torch.float64):
    torch.manual_seed(0)

    def f(*shape):
        return floats(*shape, dtype=dtype)

    def fixed(*shape):
        return floats(*shape, dtype=dtype, trainable=False)

    def ints(values, dtype=torch.int64):
        return torch.tensor(values, dtype=dtype, device=DEVICE)

    return {
        "offset_rms_norm": (f(2, 3, 4), f(4)),
        "add_rms_norm": (f(3, 4), f(3, 4), f(4), 1e-3),
        "capped_cross_entropy": (f(3, 5), ints([4, 0, 2]), 2.0),
        "bias_dropout_add": (f(3, 8), f(8), f(3, 8), 0.5),
        "fake_quantize": (f(2, 5), 0.25, -3, 3),
        "focal_loss": (f(2, 3), fixed(2, 3).sigmoid()),
        "window_attention": (f(2, 4, 5, 3), f(2, 2, 5, 3), f(2, 2, 5, 2), 3, 2.0),
        "alibi_attention": (f(1, 2, 3, 2), f(1, 2, 4, 2), f(1, 2, 4, 3), f(2)),
        "packed_attention": (f(1, 2, 4, 2), f(1, 2, 4, 2), f(1, 2, 4, 3), ints([[0, 1, 1, -1]], torch.int32)),
        "distillation_loss": (f(2, 2, 3), f(5, 3), fixed(2, 2, 4), fixed(5, 4)),
        "contrastive_loss": (f(3, 4), f(3, 4), f()),
        "gated_recurrence": (f(2, 4, 3), f(2, 4, 3), f(2, 3)),
        "linear_attention": (f(2, 4, 3), f(2, 4, 3), f(2, 4, 2), f(2, 4, 3)),
        "discounted_returns": (f(2, 4), ints([[0, 1, 0, 0], [0, 0, 0, 1]], torch.bool)),
        "nibble_linear": (f(3, 8), ints([[1, 200, 37, 255], [16, 0, 99, 7]], torch.uint8), f(2, 2)),
        "lion": (fixed(2, 3), fixed(2, 3), fixed(2, 3), 0.1),
        "muon": (f(2, 3), f(2, 3), f(2, 3), 0.02),
        "reglu": (f(2, 3), f(3)),
        "plain_rms_norm": (f(2, 3), f(3)),
        "growth": (f(5),),
        "kept_sine": (f(5),),
        "sum_of_five": (f(3), f(3), fixed(3), f(1), f(2, 3)),
        "regroup": ([f(2), fixed(1), f(3)], [4, 2], f()),
        "pair_sums": (f(6),),
        "lambda_": (f(2, 3), 0.5, None, "down", torch.float64, [1], [2.0]),
        "maybe_square": (f(4),),
        "noisy": (f(16),),
    }[name]


def tensors(value):
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def with_tensors(value, replacements):
    """The same arguments, with the next of an iterator in place of each tensor."""
    if isinstance(value, (list, tuple)):
        return [with_tensors(item, replacements) for item in value]
    return next(replacements) if isinstance(value, torch.Tensor) else value


def seeded(name):
    def function(*args):
        torch.manual_seed(1)
        return getattr(gallery, name)(*args)

    return function


def results_and_gradients(function, args):
    results = tensors(function(*args))
    roots, leaves = [each for each in results if each.requires_grad], [it for it in tensors(args) if it.requires_grad]
    seeds = [torch.linspace(-1, 2, each.numel()).to(each).view_as(each) for each in roots]
    return results + list(torch.autograd.grad(roots, leaves, seeds) if roots else [])
