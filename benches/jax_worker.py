"""JAX's side of the comparisons, under jit: the ops and the training step, as benches/worker has them."""

import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# One run, which returns an array by which to check it.
Case = Callable[[], Array]
# Nested lists of arrays.
Tree = Any


def scramble(count: int, salt: int) -> np.ndarray:
    index = np.arange(count, dtype=np.uint32)
    return (index * (index + salt) * np.uint32(0x1E3779B1)) >> 16


def noise(shape: list[int], salt: int, amplitude: float, center: float = 0.0) -> Array:
    values = (scramble(math.prod(shape), salt).astype(np.float32) / 32768 - 1) * amplitude + center
    return jnp.asarray(values.reshape(shape))


def classes(count: int, salt: int, limit: int) -> Array:
    return jnp.asarray(scramble(count, salt) % limit, dtype=jnp.int32)


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


def cross_entropy(x: Array, target: Array) -> Array:
    return (jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, target[:, None], -1)[:, 0]).mean()


def on_rows(name: str, rows: int, cols: int) -> Case:
    x, up, target = noise([rows, cols], 1, 3), noise([rows, cols], 2, 2), classes(rows, 6, cols)
    weight, bias = noise([cols], 3, 0.5, 1), noise([cols], 4, 0.1)
    ops: dict[str, tuple[list[Array], Callable[..., Array]]] = {
        "swiglu": ([x, up], lambda x, up: jax.nn.silu(x) * up),
        "gelu": ([x], jax.nn.gelu),
        "mish": ([x], jax.nn.mish),
        "snake": ([x, weight], lambda x, w: x + jnp.square(jnp.sin(w * x)) / w),
        "rms_norm": ([x, weight], lambda x, w: x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-6) * w),
        "layer_norm": ([x, weight, bias], layer_norm),
        "softmax": ([x], jax.nn.softmax),
        "cross_entropy": ([x], partial(cross_entropy, target=target)),
    }
    inputs, forward = ops[name]
    upstream = noise(list(jax.eval_shape(forward, *inputs).shape), 5, 1)

    # The output is returned too, or it would not be computed.
    @jax.jit
    def both_ways(inputs: list[Array], upstream: Array) -> tuple[Array, list[Array]]:
        out, backward = jax.vjp(forward, *inputs)
        return out, backward(upstream)

    def run() -> Array:
        _, gradients = jax.block_until_ready(both_ways(inputs, upstream))
        return jnp.asarray(gradients[0])

    return run


def affine(weight: Array) -> list[Array]:
    return [weight, noise([len(weight)], 2, 0.02)]


def linear(x: Array, weight: Array, bias: Array) -> Array:
    return x @ weight.T + bias


def block(x: Array, params: Tree) -> Array:
    (batch, seq, _), (first_norm, second_norm, qkv, project, widen, narrow) = x.shape, params
    query, key, value = jnp.split(linear(layer_norm(x, *first_norm), *qkv).reshape(batch, seq, -1, 64), 3, 2)
    x = x + linear(jax.nn.dot_product_attention(query, key, value, is_causal=True).reshape(x.shape), *project)
    return x + linear(jax.nn.gelu(linear(layer_norm(x, *second_norm), *widen)), *narrow)


def training(batch: int, seq: int, width: int, layers: int, vocab: int) -> Case:
    def new_block() -> Tree:
        shapes = [[3 * width, width], [width, width], [4 * width, width], [width, 4 * width]]
        return [affine(noise([width], 3, 0.1, 1)) for _ in range(2)] + [affine(noise(it, 4, 0.02)) for it in shapes]

    tables = [noise([vocab, width], 5, 0.02), noise([1024, width], 6, 0.02)]
    params = [*tables, [new_block() for _ in range(layers)], affine(noise([width], 3, 0.1, 1))]
    ids, targets = (classes(batch * seq, salt, vocab) for salt in (7, 8))

    def loss(params: Tree, ids: Array, targets: Array) -> Array:
        tokens, positions, blocks, norm = params
        x = tokens[ids.reshape(batch, seq)] + positions[:seq]
        for own in blocks:
            x = block(x, own)
        return cross_entropy(layer_norm(x, *norm).reshape(-1, width) @ tokens.T, targets)

    # AdamW, which updates its state in place.
    @partial(jax.jit, donate_argnums=0)
    def step(state: Tree, ids: Array, targets: Array) -> tuple[Tree, Array]:
        params, means, squares, count = state
        value, gradients = jax.value_and_grad(loss)(params, ids, targets)
        means = jax.tree.map(lambda mean, it: 0.9 * mean + 0.1 * it, means, gradients)
        squares = jax.tree.map(lambda square, it: 0.999 * square + 0.001 * it * it, squares, gradients)

        def update(param: Array, mean: Array, square: Array) -> Array:
            direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
            return jnp.asarray(param - 1e-4 * (direction + 0.01 * param))

        return [jax.tree.map(update, params, means, squares), means, squares, count + 1], value

    state = [params, *(jax.tree.map(jnp.zeros_like, params) for _ in range(2)), jnp.float32(1)]

    def run() -> Array:
        state[:], value = jax.block_until_ready(step(state, ids, targets))
        return jnp.asarray(value)

    return run


def main() -> None:
    cases: dict[str, Case] = {}
    for work in map(str.strip, sys.stdin):
        if work not in cases:
            cases.clear()
            name, sizes = work.split(":")
            make: Callable[..., Case] = training if name == "gpt" else partial(on_rows, name)
            cases[work] = make(*map(int, sizes.split("x")))
        start = time.perf_counter()
        result = cases[work]()
        run = {"seconds": time.perf_counter() - start, "check": np.abs(np.asarray(result)).mean(dtype=float)}
        del result
        print(json.dumps(run), flush=True)


if __name__ == "__main__":
    main()
