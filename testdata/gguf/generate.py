"""Writes the GGUF fixtures in this folder from the models in ../models.

Needs numpy, safetensors, torch and gguf from PyPI, and llama-quantize on PATH.
expected.json holds the SHA-256 of the float32 values that the gguf package
decodes each tensor to. It cannot open i2s.gguf.
"""

import hashlib
import json
import pathlib
import subprocess
import tempfile

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from safetensors.torch import load_file

HERE = pathlib.Path(__file__).parent
I2_S = 36  # bitnet.cpp's type, which the gguf package does not know


def start(path, arch, source):
    """Returns a writer with the metadata of a model in ../models."""
    config = json.loads((source / "config.json").read_text())
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    w = gguf.GGUFWriter(path, arch)
    w.add_context_length(config["max_position_embeddings"])
    w.add_embedding_length(config["hidden_size"])
    w.add_block_count(config["num_hidden_layers"])
    w.add_feed_forward_length(config["intermediate_size"])
    w.add_head_count(config["num_attention_heads"])
    w.add_head_count_kv(config["num_key_value_heads"])
    w.add_layer_norm_rms_eps(config["rms_norm_eps"])
    w.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    w.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])

    vocab, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    w.add_tokenizer_model("gpt2")
    w.add_token_list(sorted(vocab, key=vocab.get) + [t["content"] for t in added])
    w.add_token_types([gguf.TokenType.NORMAL] * len(vocab) + [gguf.TokenType.CONTROL] * len(added))
    w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    w.add_bos_token_id(config["bos_token_id"])
    w.add_eos_token_id(config["eos_token_id"])
    return w, config


def finish(w):
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


def tensors(source, arch):
    """Yields each GGUF name with its floats, or with its trits and weight_scale."""
    stored = load_file(source / "model.safetensors")
    names = gguf.get_tensor_name_map(arch, 2)
    for name, tensor in sorted(stored.items()):
        if name.endswith("_scale"):
            continue
        known = name.replace("attn_sub_norm", "inner_attn_ln").replace("ffn_sub_norm", "ffn_layernorm")
        target = names.get_name(known, try_suffixes=[".weight"])
        if name + "_scale" in stored:
            trits = np.concatenate([tensor.numpy() >> shift & 3 for shift in (0, 2, 4, 6)]).astype(np.int8) - 1
            yield target, trits, np.float32(stored[name + "_scale"].float().item())
        else:
            yield target, tensor.float().numpy(), None


def write_i2s():
    """The packed model as Microsoft publishes 2B4T: no pre, one EOS, a placeholder template."""
    source = HERE.parent / "models/packed"
    w, _ = start(HERE / "i2s.gguf", "bitnet-b1.58", source)
    w.add_chat_template("{% for m in messages %}Human: {{ m['content'] }}\n\nBITNETAssistant: {% endfor %}")
    for name, values, scale in tensors(source, gguf.MODEL_ARCH.BITNET):
        if scale is None:
            w.add_tensor(name, values.astype(np.float16) if values.ndim == 2 else values)
            continue
        runs = (values + 1).astype(np.uint8).reshape(-1, 4, 32)
        codes = runs[:, 0] << 6 | runs[:, 1] << 4 | runs[:, 2] << 2 | runs[:, 3]
        raw = codes.tobytes() + scale.tobytes() + b"\xa5" * 28
        w.add_tensor(name, np.frombuffer(raw, np.int8), raw_shape=values.shape, raw_dtype=I2_S)
    finish(w)


def write_quantized():
    """The Llama model through llama-quantize: TQ2_0 attention, TQ1_0 MLP, Q4_K embeddings, Q6_K head."""
    source = HERE.parent / "models/llama-packed"
    with tempfile.TemporaryDirectory() as scratch:
        floats = pathlib.Path(scratch, "f32.gguf")
        w, config = start(floats, "llama", source)
        w.add_tokenizer_pre("llama-bpe")
        w.add_chat_template(json.loads((source / "tokenizer_config.json").read_text())["chat_template"])
        for name, values, scale in tensors(source, gguf.MODEL_ARCH.LLAMA):
            if ".attn_q." in name or ".attn_k." in name:
                halves = values.reshape(-1, 2, config["head_dim"] // 2, values.shape[1])
                values = halves.swapaxes(1, 2).reshape(values.shape)
            w.add_tensor(name, values if scale is None else values / scale)
        finish(w)
        mlp = [arg for part in ("gate", "up", "down") for arg in ("--tensor-type", f"ffn_{part}=tq1_0")]
        subprocess.run(["llama-quantize", *mlp, floats, HERE / "quantized.gguf", "TQ2_0", "1"], check=True)


def write_types():
    """One small tensor of each type that the gguf package writes, under mainline's bitnet."""
    rng = np.random.default_rng(1)
    w = gguf.GGUFWriter(HERE / "types.gguf", "bitnet")
    w.add_custom_alignment(64)
    w.add_array("general.nested", [[1, 2], [3]])
    for module, kind, ternary in [
        ("token_embd", Type.Q8_0, False),
        ("blk.0.attn_q", Type.TQ1_0, True),
        ("blk.0.attn_k", Type.TQ2_0, True),
        ("blk.0.attn_v", Type.Q8_0, True),
        ("blk.0.attn_output", Type.Q8_0, False),
        ("blk.0.ffn_gate", Type.F16, True),
        ("blk.0.ffn_up", Type.BF16, True),
    ]:
        values = (rng.integers(-1, 2, (4, 512)) * 0.3 if ternary else rng.normal(size=(4, 512))).astype(np.float32)
        values[1, :256] = 0  # a block whose scale is 0
        w.add_tensor(module + ".weight", gguf.quants.quantize(values, kind), raw_dtype=kind)
    finish(w)


def write_blocks():
    """Random blocks of each dense type, so that every bit of its layout counts."""
    rng = np.random.default_rng(2)
    w = gguf.GGUFWriter(HERE / "blocks.gguf", "llama")
    for name in "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS".split():
        length, size = gguf.GGML_QUANT_SIZES[Type[name]]
        while True:  # until no scale is infinite or NaN
            blocks = rng.integers(0, 256, (2, 256 // length * size), np.uint8)
            with np.errstate(invalid="ignore"):
                if np.isfinite(gguf.quants.dequantize(blocks, Type[name])).all():
                    break
        w.add_tensor(name, blocks, raw_dtype=Type[name])
    finish(w)


def digests(name):
    # Adding 0 turns -0 into 0, which trits do not tell apart.
    return {
        t.name: {"type": t.tensor_type.name, "sha256": hashlib.sha256((gguf.quants.dequantize(t.data, t.tensor_type) + 0).astype("<f4")).hexdigest()}
        for t in gguf.GGUFReader(HERE / name).tensors
    }


write_i2s()
write_quantized()
write_types()
write_blocks()
expected = {name: digests(name) for name in ("quantized.gguf", "types.gguf", "blocks.gguf")}
(HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
