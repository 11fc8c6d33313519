"""Records what the tokenizers library makes of random strings, one suite for each split, stage and option.

    python testdata/cases.py 25 > testdata/cases.jsonl
    python testdata/cases.py 60 SMOLLM2_FOLDER > testdata/smollm2.jsonl
"""
import hashlib
import json
import pathlib
import random
import sys
import unicodedata

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Punctuation, Sequence, Split

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
          r"|\s*[\r\n]+|\s+(?!\S)|\s+")
ADDED = [
    AddedToken("<s>", special=True), AddedToken("</s>", special=True), AddedToken("<s>a", normalized=False),
    AddedToken("<l>", lstrip=True, special=True), AddedToken("<r>", rstrip=True, normalized=False),
    AddedToken("<b>", lstrip=True, rstrip=True), AddedToken("ab", single_word=True),
    AddedToken("ba", single_word=True, normalized=False), AddedToken("s><"), AddedToken("\u00e9 t"),
    AddedToken("o\u0308!"), AddedToken("\t\t", normalized=False),
]
POOLS = [
    "aabbest", "aA stRELldmv\u017f\u212a\u0130", "   \t\n\r", "0123456789", "'.,!?$+<>_-\u2019\u00bf\u3002",
    "\x00\x0b\x0c\x1c\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd",
    "\u00b2\u00bd\u0663\u2167\uff15\u00e9\u00fc\u4e2d\U0001f600", "\u1100\u1161\u11a7\u11a8\uac00\uac01",
    "eoA\u0301\u0308\u0323\u0327\u0344\u0b47\u0b3e",
    [c for c in map(chr, range(0x30000)) if unicodedata.combining(c)],
    [s for c in map(chr, range(0x30000)) if (d := unicodedata.normalize("NFD", c)) != c and not "\uac00" < c < "\ud7a4"
     for s in (c, d)],
    ["'s", "'S", "'\u017f", "'t", "'re", "'rE", "'ve", "'m", "'ll", "'Ll", "'d", "\r\n", "<|im_end|>"],
    [token.content for token in ADDED],
    [chr(c) for c in range(0xD800)], [chr(c) for c in [*range(0xE000, 0x20000), *range(0x20000, 0x110000, 97)]],
]
rng = random.Random(1)


def text():
    return "".join("".join(rng.choices(rng.choice(POOLS), k=rng.choice([1, 1, 2, 4]))) for _ in range(rng.randrange(9)))


def case(tok):
    s = text()
    ids = tok.encode(s).ids
    tok.encode_special_tokens = True
    as_text = tok.encode(s, add_special_tokens=False).ids
    tok.encode_special_tokens = False
    normal = tok.normalizer.normalize_str(s) if tok.normalizer else s
    noise = [rng.randrange(min(tok.get_vocab_size() + 9, 600)) for _ in range(6)]
    return {"text": s, "ids": ids, "as_text": as_text, "pieces": [p for p, _ in tok.pre_tokenizer.pre_tokenize_str(normal)],
            "noise": noise, "decoded": tok.decode(ids + noise, skip_special_tokens=False)}


def write(record):
    print(json.dumps(record, separators=(",", ":"), ensure_ascii=False))


def suites():
    def split(pattern):
        return Split(Regex(pattern), "isolated")

    plain, words = ByteLevel(add_prefix_space=False, use_regex=False), ByteLevel(add_prefix_space=False)
    yield "llama3", [split(LLAMA3), plain], None, True
    yield "qwen", [split(LLAMA3.replace("{1,3}", "")), plain], normalizers.NFC(), False
    yield "gpt2", [split(GPT2), plain], None, False
    yield "prefix space", [Digits(False), ByteLevel(add_prefix_space=True)], None, False
    yield "smollm2", [Digits(True), words], None, False
    yield "punctuation", [Punctuation(), plain], None, True
    yield "falcon", [Punctuation("contiguous"), words, Digits(False), split("[0-9][0-9][0-9]")], None, False
    yield "single digits", [Punctuation("contiguous"), words, split("[0-9]")], None, False
    yield "no split", [plain], normalizers.NFC(), False


def trained_model():
    """A small BPE with its merges shuffled, so that some tokens are reached only through ignore_merges."""
    tok = Tokenizer(models.BPE())
    tok.pre_tokenizer = ByteLevel(add_prefix_space=False, use_regex=False)
    tok.train_from_iterator([text() for _ in range(3000)],
                            trainers.BpeTrainer(vocab_size=500, initial_alphabet=ByteLevel.alphabet(), show_progress=False))
    model = json.loads(tok.to_str())["model"]
    return model["vocab"], [tuple(m) for m in rng.sample(model["merges"], 220)]


def main(count, folder=None):
    if folder:
        path = pathlib.Path(folder, "tokenizer.json")
        tok = Tokenizer.from_file(str(path))
        write({"suite": "checkpoint", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
        for _ in range(int(count)):
            write(case(tok))
        return
    vocab, merges = trained_model()
    for name, stages, normalizer, ignore_merges in suites():
        tok = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
        tok.normalizer, tok.pre_tokenizer, tok.decoder = normalizer, Sequence(stages), decoders.ByteLevel()
        tok.add_tokens(ADDED)
        tok.post_processor = processors.TemplateProcessing(
            single="<s> $A </s>", special_tokens=[(s, tok.token_to_id(s)) for s in ("<s>", "</s>")])
        write({"suite": name, "tokenizer": json.loads(tok.to_str())})
        for _ in range(int(count)):
            write(case(tok))


main(*sys.argv[1:])
