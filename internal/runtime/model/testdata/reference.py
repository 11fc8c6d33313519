"""Writes what transformers computes for the cases that testdata/models leaves out.

    pip install torch transformers
    python reference.py            # the small random models that have no folder yet
    python reference.py CHECKPOINT # smollm2.json, from HuggingFaceTB/SmolLM2-135M-Instruct

Projections are dense, so no int8 tie can round the other way on a long prompt.
"""

import json
import pathlib
import sys

import tokenizers
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaRMSNorm

HERE = pathlib.Path(__file__).parent
SMALL = dict(vocab_size=50, hidden_size=20, intermediate_size=36, num_hidden_layers=2, max_position_embeddings=700,
             bos_token_id=None, eos_token_id=None, initializer_range=0.3)
LLAMA3 = dict(rope_type="llama3", rope_theta=5000.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
              original_max_position_embeddings=128)
TWO_HEADS = dict(num_attention_heads=2, num_key_value_heads=1, head_dim=16)
YARN = dict(rope_type="yarn", rope_theta=2000.0, factor=4.0, original_max_position_embeddings=175, beta_fast=16, truncate=False)
LONGROPE = dict(rope_type="longrope", rope_theta=1e4, original_max_position_embeddings=256,
                short_factor=[1 + j / 8 for j in range(8)], long_factor=[1.0 + j for j in range(8)])
HYBRID = dict(layer_types=["linear_attention", "full_attention", "linear_attention"], linear_key_head_dim=20, linear_value_head_dim=16,
              linear_num_key_heads=2, rms_norm_eps=0.01, **TWO_HEADS, **SMALL | dict(num_hidden_layers=3))
CASES = {
    "llama3-rope": transformers.LlamaConfig(num_attention_heads=5, num_key_value_heads=1, head_dim=20, rope_parameters=LLAMA3, **SMALL),
    "wide-heads": transformers.LlamaConfig(num_attention_heads=2, head_dim=100, tie_word_embeddings=True,
                                           rope_parameters=dict(rope_type="linear", rope_theta=1e4, factor=2.0), **SMALL),
    "bitnet-silu": transformers.BitNetConfig(num_attention_heads=10, num_key_value_heads=5, hidden_act="silu", **SMALL),
    "biases": transformers.LlamaConfig(attention_bias=True, mlp_bias=True, rms_norm_eps=0.05, **TWO_HEADS, **SMALL),
    "dynamic-rope": transformers.LlamaConfig(rope_parameters=dict(rope_type="dynamic", rope_theta=1e3, factor=3.0),
                                             **TWO_HEADS, **SMALL | dict(max_position_embeddings=256)),
    "longrope": transformers.LlamaConfig(rope_parameters=LONGROPE, **TWO_HEADS, **SMALL),
    "qwen3-yarn": transformers.Qwen3Config(rope_parameters=YARN, rms_norm_eps=0.02, **TWO_HEADS, **SMALL),
    "qwen35-equal-heads": transformers.Qwen3_5TextConfig(linear_num_value_heads=2, **HYBRID),
    "qwen35-tied": transformers.Qwen3_5TextConfig(linear_num_value_heads=6, linear_conv_kernel_dim=3, tie_word_embeddings=True, **HYBRID),
    # The rest are graphs that transformers lacks, made from its own parts by the functions below.
    "no-sub-norms": transformers.BitNetConfig(use_sub_norms=False, num_attention_heads=2, num_key_value_heads=1, **SMALL),
    "projection-norms": transformers.LlamaConfig(**TWO_HEADS, **SMALL),
    "embedder": transformers.Qwen3Config(**TWO_HEADS, **SMALL | dict(eos_token_id=7)),
    "minicpm": transformers.GraniteConfig(embedding_multiplier=12.0, residual_multiplier=1.4 / 2**0.5, logits_scaling=20 / 8, attention_multiplier=10**-0.5,
                                          num_attention_heads=2, tie_word_embeddings=True, **SMALL),
}


def add_projection_norms(model, name, eps):
    for path, module in list(model.named_modules()):
        if path.endswith("_proj"):
            module.add_module(name, LlamaRMSNorm(module.in_features, eps))
            module.register_forward_pre_hook(lambda m, inputs: getattr(m, name)(inputs[0]))


def build(name, config):
    """Returns the model, and the keys to change in its config.json."""
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    if name == "no-sub-norms":
        for layer in model.model.layers:
            layer.self_attn.attn_sub_norm = layer.mlp.ffn_sub_norm = torch.nn.Identity()
    if name == "projection-norms":
        add_projection_norms(model, "rms_norm", 0.03)
        return model, dict(quantization_config=dict(quant_method="bitnet", use_rms_norm=True, rms_norm_eps=0.03))
    if name == "embedder":
        add_projection_norms(model, "norm", config.rms_norm_eps)
    if name == "minicpm":  # Granite is the same graph, with the three factors worked out
        return model, dict(model_type="minicpm", architectures=["MiniCPMForCausalLM"], scale_emb=12, scale_depth=1.4, dim_model_base=8)
    return model, {}


def small_models():
    for name, config in CASES.items():
        if (HERE / name).exists():
            continue
        torch.manual_seed(1)
        model, changes = build(name, config)
        for path, weights in model.named_parameters():
            if path.endswith("A_log"):
                weights.uniform_(-5, 0)  # so that some heads remember for long
            elif weights.dim() == 1:
                weights.uniform_(0.5, 1.5)
            weights.copy_(weights.bfloat16())
        ids = torch.randint(config.vocab_size, (1, 600))
        # Each length is a prompt of its own, since some kinds of RoPE depend on that.
        output = (lambda n: model.model(ids[:, :n]).last_hidden_state) if name == "embedder" else (lambda n: model(ids[:, :n]).logits)
        after = {n: [round(v, 6) for v in output(n)[0, -1].tolist()] for n in (1, 70, 256, 257, 600)}
        (model.model if name == "embedder" else model).bfloat16().save_pretrained(HERE / name)
        (HERE / name / "generation_config.json").unlink(missing_ok=True)
        config_file = HERE / name / "config.json"
        config_file.write_text(json.dumps(json.loads(config_file.read_text()) | changes, indent=2) + "\n")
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
        ids = torch.tensor([ids])
        cases[-1]["mean_nll"] = model(ids, labels=ids).loss.item()
    (HERE / "smollm2.json").write_text(json.dumps(cases) + "\n")


with torch.no_grad():
    if len(sys.argv) > 1:
        published_model(sys.argv[1])
    else:
        small_models()
