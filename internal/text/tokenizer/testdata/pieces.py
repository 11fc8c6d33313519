"""Trains small SentencePiece models, and records what the library makes of random strings.

    python testdata/pieces.py 40 testdata/pieces
"""
import json
import pathlib
import random
import sys

import sentencepiece

POOLS = ["aabbest", "the river", "   ", " \t\n", "0123", ".,'\u2581", "e\u0301\u00e9\uff21\ufb01\u00a0\u4e2d\U0001f600\x01",
         ["<u>", "==", "\uff21\uff21"]]
RULES = "FF21\t41\nFB01\t66 69\nA0\t20\n9\t20\n1\t\n65 301\tE9\n"
rng = random.Random(1)


def text(pools=POOLS):
    return "".join("".join(rng.choices(rng.choice(pools), k=rng.choice([1, 2, 4]))) for _ in range(rng.randrange(9)))


def main(count, folder):
    rules = pathlib.Path("rules.tsv")
    rules.write_text(RULES)
    plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    for name, options in {
        "llama": plain | {"byte_fallback": True, "vocab_size": 400, "allow_whitespace_only_pieces": True},
        "rules": {"normalization_rule_tsv": rules.name, "user_defined_symbols": ["<u>", "==", "\uff21\uff21"], "vocab_size": 150},
        "no-prefix": plain | {"add_dummy_prefix": False, "split_by_whitespace": False, "bos_id": -1, "vocab_size": 150},
    }.items():
        path = pathlib.Path(folder, name + ".model")
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as model:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(text(POOLS[:6]) for _ in range(3000)), model_writer=model, model_type="bpe", minloglevel=2, **options)
        library = sentencepiece.SentencePieceProcessor(str(path))
        with path.with_suffix(".jsonl").open("w") as out:
            for s in (text() for _ in range(int(count))):
                ids = library.encode(s)
                decoded = library.decode(ids).replace(" \u2047 ", "<unk>")
                print(json.dumps({"text": s, "ids": ids, "decoded": decoded}, separators=(",", ":")), file=out)
    rules.unlink()


main(*sys.argv[1:])
