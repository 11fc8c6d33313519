#!/usr/bin/env python3
"""Runs tritc's exports in llama.cpp and in transformers, and compares them with tritc.

usage: peers.py TRITC MODEL.trit...

Needs the packages llama-cpp-python, transformers, torch and accelerate. For each model and target
it prints the cosine of the logits after a prompt, or why the export was refused. It fails on a
cosine under 0.998, and on token ids that differ.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import llama_cpp
import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

PROMPT = "Once upon a time, in 1816, there wasn't  a river\nby the little stone garden (naïve, 日本語). One day the water"


def in_llama_cpp(path, ids):
    model = llama_cpp.Llama(str(path), n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    model.eval(ids)
    return model.tokenize(PROMPT.encode(), special=True), model.scores[len(ids) - 1]


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def in_transformers(path, ids):
    model, loading = AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32, output_loading_info=True)
    assert not any(loading.values()), loading
    return AutoTokenizer.from_pretrained(path)(PROMPT).input_ids, model(torch.tensor([ids])).logits[0, -1].numpy()


def agrees(tritc, model, output, run, want):
    export = subprocess.run([tritc, "export", "--model", model, "--output", output], capture_output=True, text=True)
    if export.returncode != 0:
        print(f"  {run.__name__}: {export.stderr.strip()}")
        return "cannot run" in export.stderr
    ids, logits = run(output, want["prompt_ids"])
    cosine = logits @ want["logits"] / np.linalg.norm(logits) / np.linalg.norm(want["logits"])
    print(f"  {run.__name__}: cosine {cosine:.6f}, {'the same' if ids == want['prompt_ids'] else 'OTHER'} ids")
    return cosine >= 0.998 and ids == want["prompt_ids"]


def main(tritc, *models):
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    results = []
    for model in models:
        print(model, flush=True)
        command = [tritc, "run", "--model", model, "--prompt", PROMPT, "--max-tokens", "1", "--json", "--logits"]
        want = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        with tempfile.TemporaryDirectory() as work:
            results.append(agrees(tritc, model, Path(work, "m.gguf"), in_llama_cpp, want))
            results.append(agrees(tritc, model, Path(work, "m"), in_transformers, want))
    return 0 if all(results) else 1


sys.exit(main(*sys.argv[1:]))
