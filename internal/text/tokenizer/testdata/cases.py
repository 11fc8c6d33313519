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
from tokenizers.pre_tokenizers import ByteLevel, Digits, Metaspace, Punctuation, Sequence, Split

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
          r"|\s*[\r\n]+|\s+(?!\S)|\s+")
QWEN35 = (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
          r"|\s*[\r\n]+|\s+(?!\S)|\s+")
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|" + r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
OTHER_SYNTAX = r"(?i:'(?:[sdmt]|k))|\s+$|\d{2,}(?=\D)|[\p{P}\p{S}]{2}|(a|ab)(b|\x65)?|[\u4e00-\x{9fa5}\-]+|\p{Z}.|\P{L}\t"
ADDED = [
    AddedToken("<s>", special=True), AddedToken("</s>", special=True), AddedToken("<s>a", normalized=False),
    AddedToken("<l>", lstrip=True, special=True), AddedToken("<r>", rstrip=True, normalized=False),
    AddedToken("<b>", lstrip=True, rstrip=True), AddedToken("ab", single_word=True),
    AddedToken("ba", single_word=True, normalized=False), AddedToken("s><"), AddedToken("\u00e9 t"),
    AddedToken("o\u0308!"), AddedToken("\t\t", normalized=False),
]
POOLS = [
    "aabbest", "aA stRELldmv\u017f\u212a\u0130", "   \t\n\r", "0123456789", "'.,!?$+<>_-\u2019\u00bf\u3002/\u2581",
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
    if tok.model.byte_fallback:  # the library spoils a whole run of bytes for one bad byte, which no stream can do
        noise = [i for i in noise if not (tok.id_to_token(i) or "").startswith("<0x")]
    pieces = tok.pre_tokenizer.pre_tokenize_str(normal) if tok.pre_tokenizer else [(normal, None)]
    return {"text": s, "ids": ids, "as_text": as_text, "pieces": [p for p, _ in pieces if p],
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
    yield "qwen35", [split(QWEN35), plain], normalizers.NFC(), False
    yield "falcon-e", [Punctuation("contiguous"), split(TEKKEN), plain, split("[0-9]")], None, False
    yield "other syntax", [split(OTHER_SYNTAX), plain], None, False
    yield "behaviours", [Split(" ", "merged_with_previous"), Split(Regex(r"\d"), "merged_with_next"),
                         Split(Regex(r"\P{L}"), "merged_with_next", invert=True), plain], None, False
    yield "removed", [Split(Regex(r"[^'a]{1,5}"), "removed", invert=True), Punctuation("removed"), plain], None, False


def character_suites():
    """SentencePiece-style tokenizers: name, normaliser, pre-tokenizer, decoder, and options of the model."""
    steps = [decoders.Replace("\u2581", " "), decoders.ByteFallback(), decoders.Fuse()]
    stripping, escape = decoders.Sequence(steps + [decoders.Strip(" ", 1)]), normalizers.Replace(" ", "\u2581")
    fallback = {"byte_fallback": True, "fuse_unk": True}
    yield "prepend", normalizers.Sequence([normalizers.Prepend("\u2581"), escape]), None, stripping, fallback
    yield "metaspace first", None, Metaspace(prepend_scheme="first", split=False), stripping, fallback
    yield "no prefix", escape, Split(" ", "merged_with_previous"), decoders.Sequence(steps), fallback
    yield "metaspace split", normalizers.Replace(Regex(" {2,}"), " "), Metaspace(), decoders.Metaspace(), {"fuse_unk": True}
    never = {"prepend_scheme": "never"}
    yield "each unknown", normalizers.NFC(), Metaspace(**never), decoders.Metaspace(**never), {}


def trained_model(pre_tokenizer, **options):
    """A small BPE with its merges shuffled, so that some tokens are reached only through ignore_merges."""
    tok = Tokenizer(models.BPE())
    tok.pre_tokenizer = pre_tokenizer
    tok.train_from_iterator([text() for _ in range(3000)], trainers.BpeTrainer(show_progress=False, **options))
    model = json.loads(tok.to_str())["model"]
    # Merges that spell a special token are left out, since this package never lets text become one.
    merges = [tuple(m) for m in model["merges"] if "".join(m) not in ("<s>", "</s>", "<l>")]
    return model["vocab"], rng.sample(merges, len(merges) * 9 // 10)


def main(count, folder=None):
    if folder:
        path = pathlib.Path(folder, "tokenizer.json")
        tok = Tokenizer.from_file(str(path))
        write({"suite": "checkpoint", "sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
        for _ in range(int(count)):
            write(case(tok))
        return

    def record(name, tok):
        tok.add_tokens(ADDED)
        tok.post_processor = processors.TemplateProcessing(
            single="<s> $A </s>", special_tokens=[(s, tok.token_to_id(s)) for s in ("<s>", "</s>")])
        write({"suite": name, "tokenizer": json.loads(tok.to_str())})
        for _ in range(int(count)):
            write(case(tok))

    vocab, merges = trained_model(ByteLevel(add_prefix_space=False, use_regex=False), vocab_size=500, initial_alphabet=ByteLevel.alphabet())
    for name, stages, normalizer, ignore_merges in suites():
        tok = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
        tok.normalizer, tok.pre_tokenizer, tok.decoder = normalizer, Sequence(stages), decoders.ByteLevel()
        record(name, tok)
    reserved = ["<unk>"] + [f"<0x{b:02X}>" for b in range(256)]
    vocab, merges = trained_model(Metaspace(split=False), vocab_size=450, limit_alphabet=70, special_tokens=reserved)
    for name, normalizer, pre_tokenizer, decoder, options in character_suites():
        tok = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", **options))
        tok.normalizer, tok.pre_tokenizer, tok.decoder = normalizer, pre_tokenizer, decoder
        record(name, tok)


main(*sys.argv[1:])
