#!/usr/bin/env python3
"""Train tritc's demo model, from fetching the text to a checkpoint that transformers loads.

    python train.py WORK
    tritc convert --bundle --embed-dtype bf16 --input WORK/checkpoint --output demo.trit
    cp WORK/checkpoint/expected.json .

Needs torch, transformers, accelerate, a C++ compiler, and Debian's apt-get and dpkg-deb.
An interrupted run resumes from WORK/state.pt.
"""

import json
import math
import random
import re
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch import nn

VOCAB, HIDDEN, FFN, LAYERS, HEADS, KV_HEADS, CONTEXT = 2048, 128, 384, 4, 4, 2, 256
HEAD_DIM = HIDDEN // HEADS
EPS, THETA = 3e-5, 10000.0  # EPS is no library's default, so a loader that ignores it is caught
BOS, EOS = 0, 1

STEPS, BATCH = 2650, 16
MUON_RATE, ADAM_RATE, WEIGHT_DECAY = 0.012, 0.008, 0.1
# The share of those rates at these steps, with straight lines between: warm up, hold, then fall to zero.
SCHEDULE = {0: 0, 40: 1, 901: 1, 2400: 601 / 2100, STEPS + 1: 0}


# The text.


def fetch_novels(work):
    """Returns Jane Austen's six novels, each as a list of lines."""
    if not (work / "package").exists():
        subprocess.run(["apt-get", "download", "r-cran-janeaustenr"], cwd=work, check=True)
        subprocess.run(["dpkg-deb", "-x", next(work.glob("*.deb")), work / "package"], check=True)
    # An R database is a row of zlib streams, each after a four-byte length.
    rest = next((work / "package").rglob("Rdata.rdb")).read_bytes()
    novels = []
    while rest:
        stream = zlib.decompressobj()
        novels.append(r_strings(stream.decompress(rest[4:])))
        rest = stream.unused_data
    return novels


def r_strings(data):
    """Decodes a character vector as R serialises it."""
    at = 14
    if data[5] == 3:  # version 3 names its encoding
        at += 4 + struct.unpack_from(">i", data, at)[0]
    _, count = struct.unpack_from(">ii", data, at)
    at += 8
    strings = []
    for _ in range(count):
        _, size = struct.unpack_from(">ii", data, at)
        strings.append(data[at + 8 : at + 8 + size].decode("latin-1"))
        at += 8 + size
    return strings


def passages(lines):
    """Cuts a novel into passages that fit the context: short paragraphs are joined, and long ones split."""
    passage = ""
    for paragraph in re.split(r"\n\s*\n", "\n".join(lines)):
        paragraph = " ".join(paragraph.replace("_", "").split())
        if not re.search(r"[a-z].*[.,;:!?]", paragraph) or not paragraph.isascii():
            continue  # a heading
        separator = "\n"
        for sentence in re.split(r"(?<=[.!?])(?<!Mr\.)(?<!Mrs\.)(?<!Dr\.)(?<!St\.) (?=[A-Z])", paragraph):
            passage += (separator if passage else "") + sentence
            separator = " "
            if len(passage) > 550:
                yield passage
                passage = ""
        if len(passage) > 300:
            yield passage
            passage = ""


def split_text(novels):
    """Holds out the last fiftieth of each novel."""
    train, held_out = [], []
    for novel in novels:
        whole = list(passages(novel))
        cut = len(whole) - len(whole) // 50
        train += whole[:cut]
        held_out += whole[cut:]
    return train, held_out


def train_tokenizer(texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", BOS)])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=VOCAB, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def batch_for(step, encoded):
    """Fills each window with random passages, so that it starts at BOS as a prompt does."""
    rng = random.Random(step)
    windows = []
    for _ in range(BATCH):
        window = []
        while len(window) <= CONTEXT:
            window += rng.choice(encoded)
        windows.append(window[: CONTEXT + 1])
    return torch.tensor(windows)


# The model: BitNet b1.58, under the names that transformers gives its tensors.


def ternarise(weight):
    scale = weight.abs().mean()
    return (weight / scale).round().clamp(-1, 1), scale


def straight_through(exact, rounded):
    """Has the value of rounded, and the gradient of exact."""
    return exact + (rounded - exact).detach()


def to_int8(x):
    scale = 127 / x.abs().amax(-1, keepdim=True).clamp(min=1e-5)
    return straight_through(x, (x * scale).round() / scale)


class Ternary(nn.Linear):
    def __init__(self, columns, rows):
        super().__init__(columns, rows, bias=False)

    def forward(self, x):
        trits, scale = ternarise(self.weight)
        return F.linear(to_int8(x), straight_through(self.weight, trits * scale))


def rotate(x, angles):
    a, b = x.chunk(2, -1)
    cos, sin = angles[:, : x.shape[-2]]
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_proj, self.o_proj = Ternary(HIDDEN, HIDDEN), Ternary(HIDDEN, HIDDEN)
        self.k_proj, self.v_proj = Ternary(HIDDEN, KV_HEADS * HEAD_DIM), Ternary(HIDDEN, KV_HEADS * HEAD_DIM)
        self.attn_sub_norm = nn.RMSNorm(HIDDEN, EPS)

    def forward(self, x, angles):
        q, k, v = (p(x).unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2) for p in (self.q_proj, self.k_proj, self.v_proj))
        y = F.scaled_dot_product_attention(rotate(q, angles), rotate(k, angles), v, is_causal=True, enable_gqa=True)
        return self.o_proj(self.attn_sub_norm(y.transpose(1, 2).flatten(2)))


class FeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = Ternary(HIDDEN, FFN), Ternary(HIDDEN, FFN), Ternary(FFN, HIDDEN)
        self.ffn_sub_norm = nn.RMSNorm(FFN, EPS)

    def forward(self, x):
        return self.down_proj(self.ffn_sub_norm(F.relu(self.gate_proj(x)).square() * self.up_proj(x)))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.input_layernorm, self.self_attn = nn.RMSNorm(HIDDEN, EPS), Attention()
        self.post_attention_layernorm, self.mlp = nn.RMSNorm(HIDDEN, EPS), FeedForward()
        # Each branch starts small, so that the embeddings reach the head from the first step.
        nn.init.constant_(self.self_attn.attn_sub_norm.weight, 0.1)
        nn.init.constant_(self.mlp.ffn_sub_norm.weight, 0.1)

    def forward(self, x, angles):
        x = x + self.self_attn(self.input_layernorm(x), angles)
        return x + self.mlp(self.post_attention_layernorm(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed_tokens = nn.Embedding(VOCAB, HIDDEN)
        nn.init.normal_(self.embed_tokens.weight, std=0.05)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(HIDDEN, EPS)
        angles = torch.outer(torch.arange(CONTEXT), THETA ** -(torch.arange(0, HEAD_DIM, 2) / HEAD_DIM))
        self.angles = torch.stack([angles.cos(), angles.sin()])

    def forward(self, ids):
        """Returns the mean loss of every token after the first."""
        x = self.embed_tokens(ids[:, :-1])
        for layer in self.layers:
            x = layer(x, self.angles)
        logits = F.linear(self.norm(x), self.embed_tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


# Training.


class Muon(torch.optim.Optimizer):
    """Keller Jordan's Muon: momentum, made nearly orthogonal by a Newton-Schulz iteration.

    PyTorch's own iterates in BF16, which is very slow on a CPU that lacks it.
    """

    def __init__(self, matrices):
        super().__init__(matrices, {"lr": MUON_RATE})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.05)
            rows, columns = weight.shape
            x = weight.grad.lerp(momentum, 0.95)
            x = (x.T if rows > columns else x) / (x.norm() + 1e-12)
            for _ in range(5):
                gram = x @ x.T
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(x.T if rows > columns else x, alpha=group["lr"] * math.sqrt(max(1, rows / columns)))


@torch.no_grad()
def held_out_loss(model, encoded):
    passages = [torch.tensor([ids[:CONTEXT]]) for ids in encoded]
    return sum(model(p).item() * (p.numel() - 1) for p in passages) / sum(p.numel() - 1 for p in passages)


def train(model, encoded, held_out, state_file):
    matrices = [m.weight for m in model.modules() if isinstance(m, Ternary)]
    norms = [p for p in model.parameters() if p.dim() == 1]
    groups = [{"params": [model.embed_tokens.weight]}, {"params": norms, "weight_decay": 0}]
    muon, adam = Muon(matrices), torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY)
    parts, done = (model, muon, adam), 0
    if state_file.exists():
        done, states = torch.load(state_file)
        for part, state in zip(parts, states):
            part.load_state_dict(state)
    compiled = torch.compile(model)
    for step in range(done + 1, STEPS + 1):
        share = float(numpy.interp(step, list(SCHEDULE), list(SCHEDULE.values())))
        for optimiser, rate in (muon, MUON_RATE), (adam, ADAM_RATE):
            for group in optimiser.param_groups:
                group["lr"] = rate * share
        model.zero_grad()
        for windows in batch_for(step, encoded).split(4):  # four windows stay in the CPU's cache
            loss = compiled(windows)
            loss.backward()
        muon.step()
        adam.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}, {time.process_time():.0f} s of CPU", flush=True)
        if step % 50 == 0:
            torch.save((step, [part.state_dict() for part in parts]), state_file.with_suffix(".new"))
            state_file.with_suffix(".new").replace(state_file)
        if step % 500 == 0:
            print(f"step {step}: held-out loss {held_out_loss(model, held_out):.3f}", flush=True)


# The checkpoint.


def save_checkpoint(model, tokenizer, folder):
    """Writes the packed form of BitNet b1.58 2B4T: four rows of trits to a byte, and the rest in BF16."""
    tensors = {}
    for name, weight in model.state_dict().items():
        if name.endswith("_proj.weight"):
            trits, scale = ternarise(weight)
            quarters = (trits + 1).to(torch.uint8).chunk(4)
            tensors[f"model.{name}"] = sum(quarter << 2 * i for i, quarter in enumerate(quarters))
            tensors[f"model.{name}_scale"] = scale.reshape(1).bfloat16()
        else:
            tensors[f"model.{name}"] = weight.bfloat16()
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    ends = {"bos_token_id": BOS, "eos_token_id": EOS}
    files = {
        "config.json": {
            "architectures": ["BitNetForCausalLM"],
            "model_type": "bitnet",
            "vocab_size": VOCAB,
            "hidden_size": HIDDEN,
            "intermediate_size": FFN,
            "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "max_position_embeddings": CONTEXT,
            "hidden_act": "relu2",
            "rms_norm_eps": EPS,
            "rope_theta": THETA,
            "tie_word_embeddings": True,
            "quantization_config": {"quant_method": "bitnet", "linear_class": "autobitlinear", "quantization_mode": "offline"},
            **ends,
        },
        "generation_config.json": {"do_sample": True, "temperature": 0.7, "top_p": 0.9, **ends},
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


@torch.no_grad()
@torch.compiler.set_stance("force_eager")
def save_expected(folder, held_out):
    """Scores the held-out text with transformers, which shares no code with this script or with tritc."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = nn.Module.float(AutoModelForCausalLM.from_pretrained(folder))  # its own float() refuses quantised models
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def losses(ids):
        ids = torch.tensor(ids[:CONTEXT])
        return F.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")

    everything = torch.cat([losses(tokenizer(text).input_ids + [EOS]) for text in held_out])
    print(f"held-out loss in transformers: {everything.mean():.3f} over {len(everything)} tokens")
    text = held_out[0]
    ids = tokenizer(text).input_ids
    nll = losses(ids)
    expected = {"text": text, "ids": ids, "nll": [round(x, 4) for x in nll.tolist()], "mean_nll": round(nll.mean().item(), 5)}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main(work):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    work.mkdir(exist_ok=True)
    texts, held_out = split_text(fetch_novels(work))
    tokenizer = train_tokenizer(texts)
    encoded, encoded_held_out = ([e.ids + [EOS] for e in tokenizer.encode_batch(part)] for part in (texts, held_out))
    print(f"{len(texts)} passages, {sum(map(len, texts))} bytes, {sum(map(len, encoded))} tokens", flush=True)
    model = Model()
    train(model, encoded, encoded_held_out, work / "state.pt")
    save_checkpoint(model, tokenizer, work / "checkpoint")
    save_expected(work / "checkpoint", held_out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
