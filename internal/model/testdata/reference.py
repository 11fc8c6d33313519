"""Writes what transformers computes for the cases that testdata/models leaves out.

    pip install torch transformers
    python reference.py            # small random models
    python reference.py CHECKPOINT # smollm2.json, from HuggingFaceTB/SmolLM2-135M-Instruct

Projections are dense, so no int8 tie can round the other way on a long prompt.
"""

import json
import pathlib
import sys

import tokenizers
import torch
import transformers

HERE = pathlib.Path(__file__).parent
SMALL = dict(vocab_size=50, hidden_size=20, intermediate_size=36, num_hidden_layers=2, max_position_embeddings=700,
             bos_token_id=None, eos_token_id=None, initializer_range=0.3)
LLAMA3 = dict(rope_type="llama3", rope_theta=5000.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
              original_max_position_embeddings=128)
CASES = {
    "llama3-rope": transformers.LlamaConfig(num_attention_heads=5, num_key_value_heads=1, head_dim=20, rope_parameters=LLAMA3, **SMALL),
    "wide-heads": transformers.LlamaConfig(num_attention_heads=2, head_dim=100, tie_word_embeddings=True,
                                           rope_parameters=dict(rope_type="linear", rope_theta=1e4, factor=2.0), **SMALL),
    "bitnet-silu": transformers.BitNetConfig(num_attention_heads=10, num_key_value_heads=5, hidden_act="silu", **SMALL),
}


def small_models():
    for name, config in CASES.items():
        torch.manual_seed(1)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        for weights in model.parameters():
            if weights.dim() == 1:
                weights.uniform_(0.5, 1.5)
            weights.copy_(weights.bfloat16())
        ids = torch.randint(config.vocab_size, (1, 600))
        logits = model(ids).logits[0]
        model.bfloat16().save_pretrained(HERE / name)
        (HERE / name / "generation_config.json").unlink()
        after = {n: [round(v, 6) for v in logits[n - 1].tolist()] for n in (1, 70, 256, 257, 600)}
        (HERE / name / "expected.json").write_text(json.dumps({"ids": ids[0].tolist(), "logits_after": after}) + "\n")


def published_model(path):
    model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    as_declared = tokenizers.Tokenizer.from_file(path + "/tokenizer.json")
    log = " ".join(f"On day {day} the ferry carried {day * 37 % 101} passengers to the island." for day in range(1, 66))
    cases = []
    for prompt in ("The capital of France is", "def fibonacci(n):\n", log + " In summary,"):
        ids = tokenizer(prompt).input_ids
        assert ids == as_declared.encode(prompt).ids
        greedy = model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=32, eos_token_id=[], pad_token_id=0)[0, len(ids):]
        cases.append({"prompt": prompt, "prompt_ids": ids, "greedy_ids": greedy.tolist(), "greedy_text": tokenizer.decode(greedy)})
    (HERE / "smollm2.json").write_text(json.dumps(cases) + "\n")


with torch.no_grad():
    if len(sys.argv) > 1:
        published_model(sys.argv[1])
    else:
        small_models()
