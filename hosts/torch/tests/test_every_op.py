"""PyTorch's own checks, on every op of the package."""

import unittest

import gallery
import torch
from cases import INEXACT, RANDOM, arguments, results_and_gradients, seeded, tensors, with_tensors
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


class EveryOp(unittest.TestCase):
    def each(self, check):
        for name in sorted(set(gallery._ops.__all__) - {"ramp"}):
            with self.subTest(name):
                check(name)

    def test_opcheck(self):
        def check(name):
            torch.library.opcheck(getattr(torch.ops.gallery, name), arguments(name))

        self.each(check)

    def test_first_and_second_derivatives(self):
        def check(name):
            args = arguments(name)

            def flat(*inputs):
                results = tensors(seeded(name)(*with_tensors(args, iter(inputs))))
                return tuple(each for each in results if each.is_floating_point())

            if name not in INEXACT and any(each.requires_grad for each in tensors(args)):
                torch.autograd.gradcheck(flat, tensors(args))
                # Reseeding inside the function would also fix the gradients that the check draws.
                seeds = [torch.randn_like(each).requires_grad_() for each in flat(*tensors(args))]
                torch.autograd.gradgradcheck(flat, tensors(args), seeds)

        self.each(check)

    def test_compiled_as_one_graph(self):
        def check(name):
            torch._dynamo.reset()
            args, compiled = arguments(name, torch.float32), torch.compile(getattr(gallery, name), fullgraph=True)
            expected = results_and_gradients(seeded(name), args)
            # Otherwise the compiler draws seeds from a generator of its own.
            with torch._inductor.config.patch(fallback_random=name in RANDOM):
                torch.manual_seed(1)
                assert_close(results_and_gradients(compiled, args), expected, rtol=0, atol=0)

        self.each(check)

    def test_checkpointed(self):
        def check(name):
            def checkpointed(*args):
                torch.manual_seed(1)
                return checkpoint(getattr(gallery, name), *args, use_reentrant=False)

            args = arguments(name)
            assert_close(
                results_and_gradients(checkpointed, args), results_and_gradients(seeded(name), args), rtol=0, atol=0
            )

        self.each(check)

    def test_strided_inputs_are_read_and_never_written(self):
        def spread_out(tensor):
            order = list(reversed(range(tensor.dim())))
            doubled = torch.stack([tensor.detach().permute(order)] * 2, -1)
            return doubled[..., 1].permute(order).requires_grad_(tensor.requires_grad)

        def check(name):
            args = arguments(name)
            strided = with_tensors(args, map(spread_out, tensors(args)))
            assert_close(results_and_gradients(seeded(name), strided), results_and_gradients(seeded(name), args))
            assert_close(tensors(strided), tensors(arguments(name)), rtol=0, atol=0)
            assert_close(tensors(args), tensors(arguments(name)), rtol=0, atol=0)

        self.each(check)
