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


def encode(value):
    if not isinstance(value, torch.Tensor):
        return value
    data = [float(f"{item:.12g}") if isinstance(item, float) else item for item in value.flatten().tolist()]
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
