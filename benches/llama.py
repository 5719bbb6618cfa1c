"""examples/llama beside transformers and peft: a LoRA step, and a generated token.

Run `python benches/llama.py MODEL` on a quiet machine, where MODEL is a folder or a Hugging Face name.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import Run, build, check_agreement, paired_ratio, print_table, spread, take_turns
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
RANK, BATCH, LENGTH, NEW_TOKENS = 8, 2, 512, 64
PROMPT = "The history of the printing press begins"


def opforge(command: list[str], *arguments: object) -> Any:
    """The last line that the example prints."""
    return json.loads(subprocess.check_output([*command, "--json", *map(str, arguments)]).splitlines()[-1])


# Both sides train at a rate of 0, so that their losses can be compared whatever the adapters start as.
def opforge_step(command: list[str], data: Path) -> Run:
    last = opforge(command, "--data", data, "--lora", RANK, "--batch", BATCH, "--steps", 2, "--lr", 0)
    return {"seconds": last["seconds"], "check": last["loss"]}


def torch_step(model: Any, optimizer: torch.optim.Optimizer, tokens: torch.Tensor) -> Run:
    start = time.perf_counter()
    loss = model(tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return {"seconds": time.perf_counter() - start, "check": loss.item()}


def opforge_token(command: list[str]) -> Run:
    last = opforge(command, "--prompt", PROMPT, "--tokens", NEW_TOKENS)
    return {"seconds": last["seconds_per_token"], "check": last["tokens"][0]}


@torch.inference_mode()
def torch_token(model: Any, prompt: list[int]) -> Run:
    cache = DynamicCache()

    def after(tokens: list[int]) -> int:
        return int(model(torch.tensor([tokens]), cache=cache).logits[0, -1].argmax())

    first = token = after(prompt)
    start = time.perf_counter()
    for _ in range(NEW_TOKENS - 1):
        token = after([token])
    return {"seconds": (time.perf_counter() - start) / (NEW_TOKENS - 1), "check": first}


def compare(options: argparse.Namespace, data: Path) -> list[list[str]]:
    program, tokenizer = build("-p", "llama", "--features", "hub"), AutoTokenizer.from_pretrained(options.model)
    encode = partial(tokenizer.encode, add_special_tokens=False)
    text = tokenizer.decode(encode(f"{PROMPT} with wood, ink and patience. " * LENGTH)[: LENGTH - 1])
    data.write_text(BATCH * f"{json.dumps({'text': text})}\n")
    tokens, rows = torch.tensor(BATCH * [[*encode(text), tokenizer.eos_token_id]]), []

    def measure(work: str, own: partial[Run], peer: partial[Run]) -> None:
        runs = take_turns({"opforge": own, "PyTorch": peer}, options.rounds)
        # In bf16, rounding may choose another token.
        if "f32" in work:
            check_agreement(work, runs)
        rows.append([work, *map(spread, runs.values()), f"{paired_ratio(runs['PyTorch'], runs['opforge']):.2f}x"])

    for name, dtype in DTYPES.items():
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype)
        train, generate = ([program, verb, "--model", options.model, "--dtype", name] for verb in ("train", "generate"))
        measure(f"a token in {name}", partial(opforge_token, generate), partial(torch_token, model, encode(PROMPT)))
        if name == "f32" or options.bf16_step:
            adapted = get_peft_model(model, LoraConfig(r=RANK, target_modules="all-linear")).train()
            optimizer = torch.optim.AdamW([p for p in adapted.parameters() if p.requires_grad], lr=0, fused=True)
            peer = partial(torch_step, adapted, optimizer, tokens)
            measure(f"a LoRA step in {name}", partial(opforge_step, train, data), peer)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--bf16-step", action="store_true", help="PyTorch needs bf16 instructions, or takes minutes")
    options = parser.parse_args()
    os.environ["OPFORGE_NUM_THREADS"] = str(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Work, ms", "opforge", "PyTorch", "Lead"], compare(options, Path(folder, "data.jsonl")))


if __name__ == "__main__":
    main()
