"""The manual's examples and the stubs, which need the checkout and mypy."""

import pathlib
import re
import subprocess
import sys
import tempfile
import unittest

PAGE = pathlib.Path(__file__).parents[3] / "docs/pytorch.md"


class Package(unittest.TestCase):
    def test_the_manuals_examples(self):
        blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
        self.assertTrue(blocks)
        subprocess.check_call([sys.executable, "-c", "".join(blocks).replace("my_ops", "gallery")])

    def test_a_type_checker_knows_the_signatures(self):
        program = """
import gallery, torch
x = torch.ones(2)
out, total = gallery.add_rms_norm(x, x, x, eps=1e-3)
gallery.lambda_(out, 1.0, mode="sideways")
gallery.window_attention(x, x, x, window="wide")
"""
        with tempfile.TemporaryDirectory() as folder:
            report = subprocess.run(
                [sys.executable, "-m", "mypy", "-c", program], cwd=folder, capture_output=True, text=True
            )
        self.assertEqual(
            re.findall(r'<string>:(\d): error: Argument "(\w+)"', report.stdout), [("5", "mode"), ("6", "window")]
        )
        self.assertIn("Found 2 errors", report.stdout)
