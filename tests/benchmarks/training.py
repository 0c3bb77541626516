"""The trainer against a plain peft loop. Usage: python tests/benchmarks/training.py WORKLOAD MODEL [--steps N]

WORKLOAD has tools.json and train.jsonl. Both get the same samples in the same order, and the same rank, modules, dtype,
device and threads. They take turns, so that a busy machine slows both. Samples are rendered outside the timing.

The plain loop has stock transformers with sdpa, padded batches of 8, the loss on the plan through `labels`, and AdamW.
Its adapter has the model's dtype, which is faster than the float32 that peft would choose.

Useful tokens are each sample's own: its history, request and plan, without padding. The static prefix is left out for
both, though the plain loop computes it for each sample and the trainer for each step. The last column counts it for
each sample of both, which gives about the same ratio.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path
from time import perf_counter

import peft
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from agentx.artifacts.progress import Progress
from agentx.compiler.config.recipe import Recipe
from agentx.compiler.models.adapters import adapted_modules
from agentx.compiler.pipeline.adapter.training import schedule_for
from agentx.compiler.pipeline.formatting import format_prompt
from agentx.compiler.pipeline.inputs import hold_back, read_inputs
from agentx.compiler.train.adapter.trainer import RANK, best_device, open_trainer
from agentx.runtime.engines.machine import usable_cores

BATCH = 8
IGNORED = -100


class PlainLoop:
    def __init__(self, folder, modules):
        self.device, dtype = best_device()
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="sdpa")
        config = peft.LoraConfig(r=RANK, lora_alpha=RANK, target_modules=modules, task_type="CAUSAL_LM")
        self.model = peft.get_peft_model(model, config, autocast_adapter_dtype=False).to(self.device).train()
        self.optimizer = torch.optim.AdamW([each for each in self.model.parameters() if each.requires_grad], lr=1e-3)

    def step(self, samples):
        def padded(rows, value):
            return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=value).to(self.device)

        rows = [[*each.prompt, *each.completion] for each in samples]
        loss = self.model(
            input_ids=padded(rows, 0),
            attention_mask=padded([[1] * len(row) for row in rows], 0),
            labels=padded([[*[IGNORED] * len(each.prompt), *each.completion] for each in samples], IGNORED),
            use_cache=False,
        ).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("model")
    parser.add_argument("--steps", type=int, default=60, help="of the trainer, that are timed")
    parser.add_argument("--warm-up", type=int, default=8, help="steps before those")
    parser.add_argument("--threads", type=int, default=usable_cores())
    given = parser.parse_args()
    files = {"tools": given.workload / "tools.json", "traces": given.workload / "train.jsonl"}
    recipe = Recipe(**files, model=given.model, train=True)
    inputs = hold_back(read_inputs(recipe, None, Progress(), whole=True), Progress())
    source = inputs.source
    prompts = format_prompt(inputs)  # which owns the tokenizer that the schedule uses
    schedule = schedule_for(inputs.job, inputs.corpus.kept, prompts)
    static = schedule.samples.static
    modules = adapted_modules(source.engine, source.files)
    trainer = open_trainer(source.files, source.converted(Progress()), modules, given.threads)
    plain = PlainLoop(source.files.folder, modules)
    totals = {"agentx": Counter(), "plain peft": Counter()}

    def timed(name, samples, step, *arguments):
        began = perf_counter()
        step(*arguments)
        seconds = perf_counter() - began
        tokens = sum(len(each.prompt) + len(each.completion) - static for each in samples)
        totals[name].update(seconds=seconds, steps=1, samples=len(samples), tokens=tokens)

    waiting = []
    for number, pack in enumerate(islice(schedule.steps(), given.warm_up + given.steps)):
        if number == given.warm_up:
            totals = {name: Counter() for name in totals}
        timed("agentx", pack.samples, trainer.step, pack, 1.0)
        waiting += pack.samples
        while len(waiting) >= BATCH:
            timed("plain peft", waiting[:BATCH], plain.step, waiting[:BATCH])
            del waiting[:BATCH]
    if not totals["plain peft"]:
        parser.error("these steps do not fill one batch of the plain loop. Raise --steps")
    print(
        f"{source.name} on {trainer.device}, {given.threads} threads, rank {RANK}, a static prefix of {static} tokens"
    )
    print(f"{'':12}{'steps':>8}{'samples':>9}{'seconds':>9}{'useful tokens/s':>17}{'with the prefix':>17}")
    rates = {name: total["tokens"] / total["seconds"] for name, total in totals.items()}
    for name, total in totals.items():
        whole = rates[name] + static * total["samples"] / total["seconds"]
        print(f"{name:12}{total['steps']:8}{total['samples']:9}{total['seconds']:9.1f}{rates[name]:17.0f}{whole:17.0f}")
    print(f"agentx is {rates['agentx'] / rates['plain peft']:.2f} times as fast")


if __name__ == "__main__":
    main()
