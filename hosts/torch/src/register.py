"""Registers a package's ops with PyTorch. The native module holds this text, and runs it when it is imported.

`torch.ops.PACKAGE.NAME` has the signature of the YAML. `torch.ops.PACKAGE_internal` has what a traced graph needs
besides: `forward_NAME`, which also takes a seed and a precision and gives the intermediates, and `backward` for all.
"""

import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

# Our kernels run on a stream of their own, and our results are not from PyTorch's allocator.
TAGS = [getattr(torch.Tag, name) for name in ("pt2_compliant_tag", "cudagraph_unsafe") if hasattr(torch.Tag, name)]
# TF32 has the mantissa of f16, and the range of the f32 that it stands in for.
PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "tf32"}
MAX_PLANS = 256


class Outline(NamedTuple):
    """A call without its data and its sizes, which may be symbolic."""

    # Each argument and then each output, with a place instead of each tensor.
    values: list[Any]
    # The dtype and rank at each place.
    kinds: list[tuple[str, int]]


class Derivative(NamedTuple):
    """What `backward` is to compute. It crosses the dispatcher as JSON, since a graph can hold text."""

    op: str
    precision: str
    values: list[Any]
    kinds: list[tuple[str, int]]
    # For each order, the wanted inputs and the given results of the function before it.
    orders: list[list[list[int]]]


def plain(value: Any, tensors: list[Tensor]) -> Any:
    """The value with a place instead of each tensor, which joins `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return len(tensors) - 1
    if isinstance(value, (list, tuple)):
        return [plain(item, tensors) for item in value]
    return str(value) if isinstance(value, torch.dtype) else value


def outlined(values: Sequence[Any]) -> tuple[Outline, list[Tensor], list[int]]:
    """The outline, the tensors by place, and all their sizes in a row."""
    tensors: list[Tensor] = []
    outline = Outline(plain(values, tensors), [(str(each.dtype), each.dim()) for each in tensors])
    return outline, tensors, [size for each in tensors for size in each.shape]


def fingerprint(value: Any, tensors: list[Tensor]) -> Any:
    """Equal for values with the same outline and trainable tensors, and quicker to make. The tensors join `tensors`."""
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.dtype, value.dim(), value.requires_grad
    return tuple([fingerprint(item, tensors) for item in value]) if isinstance(value, (list, tuple)) else repr(value)


def hint(size: Any) -> int:
    """The value of a size in this call, read in a way that does not fix it for later ones."""
    known = size.node.hint if isinstance(size, torch.SymInt) else size
    return int(size if known is None else known)


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [map_tensors(change, item) for item in value]
    return change(value) if isinstance(value, Tensor) else value


def spread(values: Sequence[Any]) -> list[Any]:
    """The items of the values that are lists, and the other values themselves."""
    return [item for value in values for item in (value if isinstance(value, (list, tuple)) else [value])]


parsed = functools.lru_cache(MAX_PLANS)(json.loads)


def as_number(seed: Tensor | None) -> int:
    return 0 if seed is None else int(seed)


def refuse_tangents(op: str) -> None:
    """PyTorch would drop them in silence, and by now has hidden which tensors have one."""
    if forward_ad._current_level >= 0:
        raise NotImplementedError(f"{op} has no forward-mode derivative, so it cannot run under `jvp` or `dual_level`")


class Package:
    def __init__(self, name: str, ops: dict[str, Any]) -> None:
        self.ops = ops
        self.public = torch.library.Library(name, "FRAGMENT")
        self.internal = torch.library.Library(f"{name}_internal", "FRAGMENT")
        schema = "(Tensor[] tensors, SymInt[] sizes, Tensor? seed, str derivative) -> Tensor[]"
        self.recorded_backward = define(self.internal, f"recorded_backward{schema}", Backward(self))
        # Autograd in Python costs as much as a small op, even where it records nothing.
        self.plain_backward = define(self.internal, f"backward{schema}", Backward(self), has_gradient=False)

    def backward(self, tensors: list[Tensor], sizes: list[int], seed: Tensor | None, derivative: str) -> list[Tensor]:
        op = self.recorded_backward if torch.is_grad_enabled() else self.plain_backward
        return op(tensors, sizes, seed, derivative)

    def register(self, yaml_name: str, function: Callable[..., Any]) -> Any:
        """Defines an op under the names that its function has in Python, and gives what that is to call."""
        op, name, names = self.ops[yaml_name], function.__name__, list(inspect.signature(function).parameters)
        arguments, results = op.arguments(names, True), op.results()
        visible, draws = len(results) - op.intermediates(), op.may_draw()
        explicit = ", ".join([*op.arguments(names, False), "Tensor? __seed", "str __precision"])
        whole = define(
            self.internal, f"forward_{name}({explicit}) -> ({', '.join(results)})", Explicit(self, yaml_name)
        )

        def through_whole(*args: Any, precision: str = "f32") -> Any:
            # A seed that is an input makes the op pure, so a checkpoint or a compiler may run it again.
            seed = torch.randint(2**62, (), device="cpu") if draws else None
            outputs = whole(*args, *defaults[len(args) :], seed, precision)
            return outputs if visible == len(results) else outputs[0] if visible == 1 else outputs[:visible]

        def under_autocast(device: str, *args: Any) -> Any:
            precision = PRECISIONS.get(torch.get_autocast_dtype(device), "f32")
            with torch.autocast(device, enabled=False):
                return through_whole(*promoted(args, op.shares_dtype()), precision=precision)

        schema = f"{name}({', '.join(arguments)}) -> ({', '.join(results[:visible])})"
        if draws or visible < len(results):
            self.public.define(schema, tags=TAGS)
            self.public.impl(name, through_whole, "CompositeImplicitAutograd")
            # The seed must be drawn outside `vmap`'s loop, where its `randomness` applies.
            self.public.impl(name, through_whole, "FuncTorchBatched")
        else:
            define(self.public, schema, Forward(self, yaml_name))
        self.public.impl(name, functools.partial(under_autocast, "cpu"), "AutocastCPU")
        self.public.impl(name, functools.partial(under_autocast, "cuda"), "AutocastCUDA")
        public = overload(self.public, name)
        # The dispatcher leaves out those that are at their defaults.
        defaults = [argument.default_value for argument in public._schema.arguments]
        return public


def promoted(args: Sequence[Any], shares_dtype: list[bool]) -> list[Any]:
    """The arguments, with the floats that must have one dtype cast to the widest among them."""
    _, shared, _ = outlined([arg for arg, shares in zip(args, shares_dtype, strict=False) if shares])
    dtypes = [tensor.dtype for tensor in shared if tensor.is_floating_point()]

    def widened(tensor: Tensor) -> Tensor:
        return tensor.to(functools.reduce(torch.promote_types, dtypes)) if tensor.is_floating_point() else tensor

    return [map_tensors(widened, arg) if shares else arg for arg, shares in zip(args, shares_dtype, strict=False)]


def overload(library: torch.library.Library, name: str) -> Any:
    return getattr(getattr(torch.ops, library.ns), name).default


def define(library: torch.library.Library, schema: str, body: "Forward | Backward", has_gradient: bool = True) -> Any:
    name = library.define(schema, tags=TAGS)
    library.impl(name, body.run, "CompositeExplicitAutograd")
    op = overload(library, name)
    torch.library.register_fake(op, body.fake, lib=library)
    if has_gradient:
        torch.library.register_autograd(op, body.differentiate, setup_context=body.remember, lib=library)
    return op


class Forward:
    """An op that draws nothing, at full precision."""

    def __init__(self, package: Package, name: str) -> None:
        self.package, self.name, self.op = package, name, package.ops[name]
        self.arity, self.is_single = len(self.op.shares_dtype()), len(self.op.results()) == 1
        self.plans: dict[Any, Plan] = {}

    def settings(self, inputs: Sequence[Any]) -> tuple[Tensor | None, str]:
        return None, "f32"

    def run(self, *args: Any) -> Any:
        refuse_tangents(self.name)
        return self.op.forward(args, 0, "f32")

    def fake(self, *args: Any) -> Any:
        outline, tensors, sizes = outlined(args[: self.arity])
        device = tensors[0].device if tensors else "cpu"
        for other in tensors:
            if other.device != device:
                raise RuntimeError(f"{self.name}: its tensors are on both {device} and {other.device}")
        hints = [hint(size) for size in sizes]
        return self.op.shapes(
            outline, sizes, hints, lambda shape, dtype: torch.empty(shape, dtype=dtype, device=device)
        )

    def remember(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        values, (seed, precision) = (
            [*inputs[: self.arity], *([output] if self.is_single else output)],
            self.settings(inputs),
        )
        tensors: list[Tensor] = []
        key = (precision, fingerprint(values, tensors))
        plan = self.plans.get(key)
        if plan is None:
            # An attribute may be new in every call.
            if len(self.plans) >= MAX_PLANS:
                self.plans.clear()
            plan = self.plans[key] = Plan(self, precision, values)
        ctx.plan = plan
        ctx.sizes = [size for tensor in tensors for size in tensor.shape]
        ctx.save_for_backward(seed, *[tensors[place] for place in plan.kept])
        ctx.set_materialize_grads(False)
        if plan.constant:
            ctx.mark_non_differentiable(*[tensors[place] for place in plan.constant])

    def differentiate(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        plan, found = ctx.plan, {}
        arrived = spread([grads[output] for output in plan.present])
        given = tuple([at for at in plan.differentiable if arrived[at] is not None])
        if given:
            seed, *kept = ctx.saved_tensors
            results = self.package.backward(
                kept + [arrived[at] for at in given], ctx.sizes, seed, plan.derivative(given)
            )
            found = dict(zip(plan.wanted, results, strict=True))
        return tuple(
            [found.get(item) for item in place]
            if isinstance(is_needed, list)
            else found.get(place)
            if is_needed
            else None
            for is_needed, place in zip(ctx.needs_input_grad, plan.places, strict=False)
        )


class Plan:
    """What the graph keeps of the calls that have one fingerprint, and what their backward is to compute."""

    def __init__(self, forward: Forward, precision: str, values: list[Any]) -> None:
        outline, tensors, _ = outlined(values)
        trainable = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
        self.wanted, self.kept, self.differentiable = forward.op.retention(outline, trainable)
        args, outputs = outline.values[: forward.arity], outline.values[forward.arity :]
        # Neither the seed nor the precision has a place.
        self.places = [*args, None, None]
        self.present = [at for at, output in enumerate(outputs) if output is not None]
        results = spread([outputs[at] for at in self.present])
        self.constant = [place for at, place in enumerate(results) if at not in self.differentiable]
        first = Derivative(forward.name, precision, *outline, [])
        wanted = self.wanted
        self.derivative = functools.cache(lambda given: json.dumps(first._replace(orders=[[wanted, given]])))


class Explicit(Forward):
    """An op whose last two arguments are its seed and its precision."""

    def settings(self, inputs: Sequence[Any]) -> tuple[Tensor | None, str]:
        return inputs[-2], inputs[-1]

    def run(self, *args: Any) -> Any:
        refuse_tangents(self.name)
        return self.op.forward(args[:-2], as_number(args[-2]), args[-1])


class Backward:
    """Any derivative of any op. Its own gradient is the next one."""

    def __init__(self, package: Package) -> None:
        self.package = package

    def run(self, tensors: list[Tensor], sizes: list[int], seed: Tensor | None, text: str) -> list[Tensor]:
        op, precision, values, kinds, orders = parsed(text)
        refuse_tangents(op)
        return self.package.ops[op].backward(tensors, (values, kinds), sizes, orders, as_number(seed), precision)

    def fake(self, tensors: list[Tensor], sizes: list[int], seed: Tensor | None, text: str) -> list[Tensor]:
        derivative = Derivative(*json.loads(text))
        wanted, _ = derivative.orders[-1]
        if len(derivative.orders) > 1:
            return [tensors[place].new_empty(tensors[place].shape) for place in wanted]

        def like(place: int) -> Tensor:
            start, (dtype, rank) = sum(rank for _, rank in derivative.kinds[:place]), derivative.kinds[place]
            return tensors[-1].new_empty(
                sizes[start : start + rank], dtype=getattr(torch, dtype.removeprefix("torch."))
            )

        return [like(place) for place in wanted]

    def remember(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        tensors, ctx.sizes, seed, ctx.text = inputs
        ctx.wanted = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
        ctx.save_for_backward(seed, *tensors)
        ctx.set_materialize_grads(False)

    def differentiate(self, ctx: Any, grads: list[Tensor | None]) -> tuple[Any, ...]:
        seed, *tensors = ctx.saved_tensors
        given, found = [at for at, grad in enumerate(grads) if grad is not None], {}
        if given:
            derivative = Derivative(*json.loads(ctx.text))
            derivative.orders.append([ctx.wanted, given])
            results = self.package.backward(
                tensors + [grads[at] for at in given], ctx.sizes, seed, json.dumps(derivative)
            )
            found = dict(zip(ctx.wanted, results, strict=True))
        # PyTorch takes an empty list of sizes for one of tensors.
        return [found.get(place) for place in range(len(tensors))], None if ctx.sizes else [], None, None
