"""Writes pytorch.jsonl: what PyTorch gives for a few calls, with their gradients and Hessian-vector products."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


def floats(*shape):
    """Sixteenths keep the file short, and being distinct and odd they avoid ties and kinks."""
    count = torch.Size(shape).numel()
    return ((2 * (torch.randperm(count) - count // 2) + 1) / 16).double().reshape(shape).requires_grad_()


def ints(*values):
    return torch.tensor(values)


def cases():
    pointwise = ["sigmoid", "tanh", "erf", "erfc", "expm1", "asinh", "atan", "tan"]
    activations = ["silu", "mish", "selu", "celu", "softplus", "logsigmoid", "softsign", "glu"]
    for name in pointwise + activations:
        yield name, getattr(torch if name in pointwise else F, name), {"x": floats(4)}
    for name in ["div", "atan2", "hypot", "logaddexp", "remainder"]:
        yield name, getattr(torch, name), {"x": floats(2, 2), "y": floats(1)}
    for name in ["softmax", "log_softmax", "logsumexp", "cumsum", "cumprod", "prod", "amax", "var", "std", "sort"]:
        yield name, getattr(torch, name), {"x": floats(3, 2), "dim": 0}
    for name in ["mse_loss", "huber_loss", "binary_cross_entropy_with_logits"]:
        yield name, getattr(F, name), {"x": floats(4), "target": floats(4)}
    for approximate in ["none", "tanh"]:
        yield "gelu", lambda x, kind: F.gelu(x, approximate=kind), {"x": floats(4), "approximate": approximate}
    affine = {"weight": floats(4), "bias": floats(4)}
    yield "layer_norm", F.layer_norm, {"x": floats(2, 4), "normalized_shape": [4], **affine}
    yield "group_norm", F.group_norm, {"x": floats(1, 4, 2), "num_groups": 2, **affine}
    yield "rms_norm", F.rms_norm, {"x": floats(2, 4), "normalized_shape": [4], "weight": floats(4), "eps": 0.01}
    classes = {"x": floats(3, 3), "target": ints(2, -100, 0)}
    weight = torch.tensor([0.5, 1.0, 2.0]).double()
    yield "cross_entropy", F.cross_entropy, classes
    yield "nll_loss", F.nll_loss, {**classes, "weight": weight}
    yield (
        "cross_entropy",
        lambda x, target, weight, smoothing: F.cross_entropy(x, target, weight, label_smoothing=smoothing),
        {**classes, "weight": weight, "label_smoothing": 0.25},
    )
    yield "matmul", torch.matmul, {"x": floats(2, 1, 3), "y": floats(3, 2)}
    yield "linear", F.linear, {"x": floats(2, 3), "weight": floats(2, 3), "bias": floats(2)}
    yield "embedding", F.embedding, {"indices": ints(2, 0, 2, 1), "weight": floats(3, 2), "padding_idx": 1}
    yield "gather", torch.gather, {"x": floats(2, 2), "dim": 1, "index": ints([1, 1], [0, 1])}
    yield "roll", torch.roll, {"x": floats(2, 3), "shifts": [1], "dims": [1]}
    yield "pad", F.pad, {"x": floats(2, 3), "pad": [1, -1]}
    convolution = {"weight": floats(2, 2, 2, 2), "bias": floats(2), "stride": [2, 1], "padding": [1, 0]}
    yield "conv2d", F.conv2d, {"x": floats(1, 2, 3, 3), **convolution}
    for name in ["max_pool2d", "avg_pool2d"]:
        yield name, getattr(F, name), {"x": floats(1, 3, 3), "kernel_size": [2], "stride": [2], "padding": [1]}
    yield (
        "scaled_dot_product_attention",
        lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=causal),
        {"query": floats(1, 3, 2), "key": floats(1, 3, 2), "value": floats(1, 3, 2), "is_causal": True},
    )
    yield from model_cases()


def scaled(tensor, by, shift=0.0):
    return (tensor.detach() * by + shift).requires_grad_()


def model_cases():
    for name in ["sinc", "lgamma", "digamma", "erfinv"]:
        yield name, getattr(torch, name), {"x": scaled(floats(4), 3)}
    yield "logit", torch.logit, {"x": scaled(floats(4), 2, 0.5), "eps": 0.25}
    yield "fmod", torch.fmod, {"x": scaled(floats(4), 9), "y": scaled(floats(2, 1), 5)}
    yield "prelu", F.prelu, {"x": floats(2, 2), "weight": floats(2)}
    for order in [2.0, 1.0, 3.0, -1.0]:
        yield "vector_norm", torch.linalg.vector_norm, {"x": floats(2, 3), "ord": order, "dim": [1]}
    yield "normalize", F.normalize, {"x": floats(2, 3)}
    yield "cosine_similarity", F.cosine_similarity, {"x": floats(2, 3), "y": floats(1, 3)}
    yield "cdist", lambda x, y: (x[:, None] - y).norm(dim=-1), {"x": floats(26, 1), "y": scaled(floats(1, 1), 0.5)}
    for name, function in [("max_dim", torch.max), ("cummin", torch.cummin), ("logcumsumexp", torch.logcumsumexp)]:
        yield name, function, {"x": floats(3, 2), "dim": 0}
    chances = {"x": scaled(floats(4), 2, 0.5), "target": scaled(floats(4), 1, 0.5)}
    yield "binary_cross_entropy", F.binary_cross_entropy, chances
    yield "kl_div", lambda x, target, how: F.kl_div(x, target, reduction=how), {**chances, "reduction": "batchmean"}
    affine = {"weight": floats(2), "bias": floats(2)}
    yield "batch_norm", lambda x, *rest: F.batch_norm(x, None, None, *rest, True), {"x": floats(2, 2, 2), **affine}
    for mode in ["nearest-exact", "area", "bilinear", "bicubic"]:
        resizing = {"x": floats(1, 1, 3, 2), "size": [2, 3], "mode": mode}
        yield "interpolate", lambda x, size, mode: F.interpolate(x, size, mode=mode), resizing
    for mode, outside in [("bilinear", "zeros"), ("bilinear", "reflection"), ("bicubic", "border")]:
        grid = {"grid": scaled(floats(1, 2, 2, 2), 3), "mode": mode, "padding_mode": outside, "align_corners": False}
        yield "grid_sample", F.grid_sample, {"x": floats(1, 1, 2, 3), **grid}
    deep = {"x": floats(1, 3, 2, 1), "weight": floats(2, 1, 2, 2, 1), "bias": floats(2), "stride": [2, 1, 1]}
    yield "conv3d", F.conv3d, {**deep, "padding": [1, 0, 0]}
    wider = {"x": floats(1, 2, 2), "weight": floats(1, 2, 2, 1), "bias": floats(2), "stride": [2], "padding": [0]}
    yield "conv_transpose2d", F.conv_transpose2d, {**wider, "output_padding": [1, 0]}
    yield "pixel_shuffle", F.pixel_shuffle, {"x": floats(4, 1, 2), "upscale_factor": 2}
    yield "unfold", torch.Tensor.unfold, {"x": floats(4, 2), "dim": 0, "size": 2, "step": 2}
    yield "diagonal", torch.diagonal, {"x": floats(2, 3), "offset": 1}
    yield "scatter", torch.scatter, {"x": floats(2, 2), "dim": 1, "index": ints([1], [0]), "src": floats(2, 1)}
    for mode in ["reflect", "replicate", "circular"]:
        yield "pad", F.pad, {"x": floats(1, 3), "pad": [2, 1], "mode": mode}
    yield (
        "scaled_dot_product_attention",
        lambda q, k, v, mask, shares: F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=shares),
        {
            "query": floats(4, 1, 2),
            "key": floats(2, 2, 2),
            "value": floats(2, 2, 1),
            "attn_mask": floats(4, 1, 2),
            "enable_gqa": True,
        },
    )


def encode(value):
    if not isinstance(value, torch.Tensor):
        return value
    data = [float(f"{item:.12g}") if isinstance(item, float) else item for item in (value + 0).flatten().tolist()]
    return {"dtype": "f64" if value.is_floating_point() else "i64", "shape": list(value.shape), "data": data}


def gradients(total, inputs, create_graph):
    if not total.requires_grad:
        return {name: torch.zeros_like(tensor) for name, tensor in inputs.items()}
    found = torch.autograd.grad(total, list(inputs.values()), create_graph=create_graph, materialize_grads=True)
    return dict(zip(inputs, found, strict=True))


def record(op, function, args):
    result = function(*args.values())
    outputs = list(result) if isinstance(result, tuple) else [result]
    inputs = {name: value for name, value in args.items() if getattr(value, "requires_grad", False)}
    cotangents = [floats(*out.shape).detach() if out.is_floating_point() else None for out in outputs]
    tangents = {name: floats(*tensor.shape).detach() for name, tensor in inputs.items()}
    pairs = zip(outputs, cotangents, strict=True)
    grads = gradients(sum((out * weight).sum() for out, weight in pairs if weight is not None), inputs, True)
    hvp = gradients(sum((grads[name] * tangents[name]).sum() for name in inputs), inputs, False)

    def named(tensors):
        return {name: encode(value) for name, value in tensors.items()}

    request = {"op": op, "args": named(args), "cotangents": list(map(encode, cotangents)), "tangents": named(tangents)}
    for name in inputs:
        request["args"][name]["requires_grad"] = True
    expected = {"outputs": list(map(encode, outputs)), "grads": named(grads), "hvp": named(hvp)}
    return json.dumps({"request": request, "expected": expected}, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    torch.manual_seed(0)
    with sdpa_kernel(SDPBackend.MATH):
        Path(__file__).with_name("pytorch.jsonl").write_text("".join(record(*case) for case in cases()))
