"""Writes what TestRealStates reads: states.py MODEL_DIR OUT_DIR TEXT...

states.f32 is the last hidden state at each of the first 500 tokens of each text,
and head.f32 is the head. Both are little-endian rows of 576 floats.
"""
import pathlib
import sys

import torch
from transformers import AutoModel, AutoTokenizer

source, out, *texts = map(pathlib.Path, sys.argv[1:])
tokenizer = AutoTokenizer.from_pretrained(source)
model = AutoModel.from_pretrained(source, dtype=torch.float32)
with torch.no_grad():
    ids = [tokenizer(text.read_text()[:20000]).input_ids[:500] for text in texts]
    states = torch.cat([model(torch.tensor([i])).last_hidden_state[0] for i in ids])
    states.numpy().astype("<f4").tofile(out / "states.f32")
    model.embed_tokens.weight.detach().numpy().astype("<f4").tofile(out / "head.f32")
