"""Records apply_chat_template's ids for each template in a folder, on the tokenizer of a test model.

    python testdata/cases.py testdata/templates > testdata/cases.jsonl
"""
import datetime
import json
import pathlib
import sys
import types

from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

chat_template_utils.datetime = types.SimpleNamespace(now=lambda: datetime.datetime(2025, 3, 7))
CONVERSATIONS = [
    [("user", "where is the river?")],
    [("system", " Keep it small.\n"), ("user", "\x1c\u3000 caf\u00e9 {{ 12 }} \r\n")],
    [("user", ""), ("assistant", " the stone\n\n"), ("user", "\nand then")],
    [("system", ""), ("user", "a"), ("assistant", "<think>\nhm\n</think>\n\nb"), ("user", "c"), ("assistant", ""), ("user", "d")],
]

tok = AutoTokenizer.from_pretrained(pathlib.Path(__file__).parent / "../../../../testdata/models/packed")
tok.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.jinja")):
    for turns in CONVERSATIONS:
        messages = [{"role": role, "content": content} for role, content in turns]
        ids = tok.apply_chat_template(messages, chat_template=path.read_text(), add_generation_prompt=True, return_dict=False)
        print(json.dumps({"template": path.as_posix(), "messages": messages, "ids": ids}, separators=(",", ":")))
