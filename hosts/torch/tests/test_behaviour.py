"""What a user of PyTorch expects of any op."""

import gc
import inspect
import os
import pathlib
import resource
import subprocess
import sys
import threading
import unittest
import weakref

import gallery
import torch
import torch._dynamo.testing
from cases import DEVICE, arguments, floats, results_and_gradients
from torch.autograd import forward_ad
from torch.testing import assert_close


def plain_window_attention(q, k, v, window, cap):
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = cap * torch.tanh(q @ k.mT / q.shape[-1] ** 0.5 / cap)
    ones = torch.ones(scores.shape[-2:], dtype=torch.bool, device=DEVICE)
    return scores.masked_fill(~ones.tril().triu(1 - window), -torch.inf).softmax(-1) @ v


def saved_by(function):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda each: saved.append(each.data_ptr()) or each, lambda each: each
    ):
        result = function()
    return saved, result


class Functions(unittest.TestCase):
    def test_values_are_those_of_plain_pytorch(self):
        args = arguments("window_attention")
        assert_close(
            results_and_gradients(gallery.window_attention, args), results_and_gradients(plain_window_attention, args)
        )

    def test_names_defaults_and_docs_are_the_yamls(self):
        signature = inspect.signature(gallery.window_attention)
        self.assertEqual(list(signature.parameters), ["q", "k", "v", "window", "cap"])
        self.assertEqual(signature.parameters["cap"].default, 50.0)
        self.assertEqual(gallery.growth.__doc__, 'It has two results. Quotes stay text: """ \\N{}')
        x = floats(2, 3)
        assert_close(gallery.lambda_(x, with_=1.0), ((x + 1) * 1.5).flip(0))
        assert_close(gallery.lambda_(in_=x, with_=1.0, dims=1, dtype=torch.float32), ((x + 1) * 1.5).flip(1).float())
        self.assertFalse(hasattr(gallery, "orthogonalise"))

    def test_no_tensor_goes_in_and_a_required_argument_comes_late(self):
        self.assertEqual(gallery.ramp(length=3).tolist(), [0.0, 0.5, 1.0])
        torch.library.opcheck(torch.ops.gallery.ramp, (2.0, 3))

    def test_optional_results(self):
        x = floats(3)
        self.assertIsNone(gallery.maybe_square(x)[0])
        squared, sine = gallery.maybe_square(x, wanted=True)
        assert_close(torch.autograd.grad((squared + sine).sum(), x)[0], 2 * x + x.cos())

    def test_empty_tensors(self):
        x = floats(0, 3)
        self.assertEqual(torch.autograd.grad(gallery.reglu(x, floats(3)).sum(), x)[0].shape, (0, 3))

    def test_errors_are_exceptions_with_our_message(self):
        with self.assertRaisesRegex(
            RuntimeError, r"reglu: up has shape \[3\], which does not broadcast with \[2\]"
        ) as caught:
            gallery.reglu(floats(2), floats(3))
        self.assertNotIn(".rs", str(caught.exception))
        with self.assertRaisesRegex(ValueError, "p must be at least 0"):
            gallery.bias_dropout_add(floats(2), floats(2), floats(2), 1.5)
        with self.assertRaisesRegex(IndexError, "7"):
            gallery.capped_cross_entropy(floats(1, 3), torch.tensor([7], device=DEVICE))
        with self.assertRaisesRegex(RuntimeError, "no dtype like torch.complex64"):
            gallery.growth(floats(2, dtype=torch.complex64))
        with self.assertRaisesRegex(RuntimeError, "reglu: its tensors are on both .* and meta"):
            gallery.reglu(floats(2), floats(2).to("meta"))
        with self.assertRaisesRegex(MemoryError, "cannot allocate|out of memory"):
            gallery.growth(floats(1).expand(2**50))


class Autograd(unittest.TestCase):
    def test_only_what_the_wanted_gradients_read_is_saved(self):
        gate, up = floats(4, trainable=False), floats(4)
        self.assertEqual(saved_by(lambda: gallery.reglu(gate, up))[0], [gate.data_ptr()])
        self.assertEqual(saved_by(lambda: gallery.reglu(up, gate))[0], [up.data_ptr(), gate.data_ptr()])
        # That is the seed.
        self.assertEqual(len(saved_by(lambda: gallery.bias_dropout_add(up, up, up, 0.5))[0]), 1)

    def test_what_is_not_saved_is_freed(self):
        up = floats(4) * 2
        alive, out = weakref.ref(up), gallery.reglu(floats(4, trainable=False), up)
        del up
        self.assertIsNone(alive())
        out.sum().backward()

    def test_a_third_derivative(self):
        x = floats(5)
        value = gallery.growth(2 * x)[0]
        for _ in range(3):
            (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        assert_close(value, 8 * (2 * x).exp())

    def test_a_written_estimator_is_used(self):
        x = torch.tensor([0.1, 9.0], device=DEVICE, requires_grad=True)
        self.assertEqual(torch.autograd.grad(gallery.fake_quantize(x, 0.5, -2, 2).sum(), x)[0].tolist(), [1.0, 0.0])

    def test_a_tangent_is_refused_and_not_dropped(self):
        # An older PyTorch refuses first, in words of its own.
        x, refusal = floats(3, trainable=False), "no forward-mode derivative|functorch transforms|implement the jvp"
        for function in (lambda x: gallery.reglu(x, x), gallery.noisy):
            with self.assertRaisesRegex(RuntimeError, refusal):
                torch.func.jvp(function, (x,), (x,))
            with self.assertRaisesRegex(RuntimeError, refusal), forward_ad.dual_level():
                function(forward_ad.make_dual(x, x))

    def test_writing_a_saved_tensor_is_noticed(self):
        gate = floats(4, trainable=False)
        out = gallery.reglu(gate, floats(4))
        gate.add_(1)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            out.sum().backward()


class Settings(unittest.TestCase):
    def test_draws_follow_the_seed(self):
        def draws(seed):
            torch.manual_seed(seed)
            return [gallery.noisy(torch.ones(64, device=DEVICE)).tolist() for _ in range(2)]

        self.assertEqual(draws(3), draws(3))
        self.assertNotEqual(draws(3), draws(4))
        self.assertNotEqual(*draws(3))

    def test_draws_follow_the_randomness_of_vmap(self):
        ones = torch.ones(2, 64, device=DEVICE)
        self.assertEqual(*torch.vmap(gallery.noisy, randomness="same")(ones).tolist())
        self.assertNotEqual(*torch.vmap(gallery.noisy, randomness="different")(ones).tolist())

    def test_autocast_mixes_dtypes_and_multiplies_in_halves(self):
        q, k, v = (floats(1, 2, 64, 32, dtype=torch.float32) for _ in range(3))
        weight = torch.eye(32, device=DEVICE)

        def model(q, k, v):
            with torch.autocast(DEVICE, torch.bfloat16):
                return gallery.window_attention(q, k, v @ weight, 16)

        found = results_and_gradients(model, (q, k, v))
        assert_close(found, results_and_gradients(plain_window_attention, (q, k, v, 16, 50.0)), atol=0.1, rtol=0.05)
        self.assertFalse(found[0].equal(gallery.window_attention(q, k, v.bfloat16().float(), 16)))
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        assert_close(results_and_gradients(compiled, (q, k, v)), found, rtol=0, atol=0)

    def test_a_formula_compiles_once_for_every_length(self):
        counter = torch._dynamo.testing.CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(lambda q: gallery.window_attention(q, q, q, 2), backend=counter, fullgraph=True)
        for length in (5, 6, 17):
            args = (floats(2, 3, length, 4),)
            torch._dynamo.mark_dynamic(args[0], 2)
            expected = results_and_gradients(lambda q: plain_window_attention(q, q, q, 2, 50.0), args)
            assert_close(results_and_gradients(compiled, args), expected)
        self.assertEqual(counter.frame_count, 1)

    def test_a_size_that_is_worked_out_is_checked_by_the_compiler(self):
        compiled = torch.compile(
            lambda x: gallery.pair_sums(x).shape[0] + x, backend="aot_eager", fullgraph=True, dynamic=True
        )
        for length in (4, 10):
            self.assertEqual(compiled(torch.zeros(length, device=DEVICE))[0], length // 2)


@unittest.skipUnless(DEVICE == "cpu" and sys.platform == "linux", "it looks at the process")
class Process(unittest.TestCase):
    def test_threads_follow_pytorchs_setting(self):
        script = """
import gallery, pathlib, time, torch
for threads in (1, 2):
    torch.set_num_threads(threads)
    gallery.growth(torch.zeros(1 << 22))
    # A thread names itself once it has started.
    time.sleep(1)
    print(any(task.read_text().startswith("opforge") for task in pathlib.Path("/proc/self/task").glob("*/comm")))
"""
        found = subprocess.check_output(
            [sys.executable, "-c", script], text=True, env={"OPFORGE_NUM_THREADS": "2", **os.environ}
        )
        self.assertEqual(found.split(), ["False", "True"])

    def test_the_gil_is_released(self):
        q, interval, events = floats(1, 2, 256, 32, trainable=False), sys.getswitchinterval(), []
        # Now the worker keeps the GIL until it gives it up itself. PyTorch's dispatcher would, so that is left out.
        native = gallery._native.register.__self__.ops["window_attention"]

        def work():
            for _ in range(100):
                if not events:
                    native.forward((q, q, q, 256), 0, "f32")
            events.append("the worker has ended")

        sys.setswitchinterval(1000)
        try:
            worker = threading.Thread(target=work)
            worker.start()
            events.append("this thread has run")
            worker.join()
        finally:
            sys.setswitchinterval(interval)
        self.assertEqual(events, ["this thread has run", "the worker has ended"])

    def test_memory_is_flat_over_ten_thousand_calls(self):
        def resident_after(calls):
            for _ in range(calls):
                x = floats(1024)
                gallery.bias_dropout_add(gallery.reglu(x, x), x, x, 0.5).sum().backward()
                with self.assertRaises(RuntimeError):
                    gallery.reglu(x, x[:3])
            gc.collect()
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

        warm = resident_after(1000)
        # That is 50 bytes a round, where one tensor has 8,192.
        self.assertLess(resident_after(10_000) - warm, 500_000)

    def test_libtorch_is_not_linked(self):
        self.assertNotIn("torch", subprocess.check_output(["ldd", gallery._native.__file__], text=True))


@unittest.skipUnless(DEVICE == "cuda", "it needs a GPU")
class Streams(unittest.TestCase):
    def test_a_call_waits_for_the_current_stream_and_that_for_it(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            for value in range(1, 20):
                x = torch.zeros(1 << 22, device="cuda")
                torch.cuda._sleep(10_000_000)
                x.fill_(value)
                out = gallery.reglu(x, x)
                torch.cuda._sleep(10_000_000)
                total = out.double().mean()
                # Its memory must not serve the next call before the stream has read it.
                del out
                gallery.reglu(-x, x)
                self.assertEqual(total.item(), value * value)

    def test_tensors_on_two_devices_are_an_error(self):
        with self.assertRaisesRegex(RuntimeError, "gate is on cuda:0 but up is on cpu"):
            gallery.reglu(floats(2), floats(2).cpu())
