"""Records what transformers renders, or that it fails, for every template in a folder.

    python testdata/templates.py FOLDER > recording.jsonl
"""
import datetime
import json
import pathlib
import sys
import types

from transformers.utils import chat_template_utils

chat_template_utils.datetime = types.SimpleNamespace(now=lambda: datetime.datetime(2025, 3, 7))
CONVERSATIONS = [
    [("user", "where is the river?")],
    [("system", " Keep it small. /no_think\n"), ("user", "\x1c\u3000 Caf\u00e9 {{ 12 }} <b> & 'a' \"b\" \\ \r\n")],
    [("user", ""), ("assistant", " the stone\n\n"), ("user", "\nand then")],
    [("system", ""), ("user", "a"), ("assistant", "<think>\nhm\n</think>\n\nb"), ("user", "c"), ("assistant", ""), ("user", "d")],
    [("user", "a"), ("user", "b"), ("system", "c"), ("assistant", "d")],
]
TOOL = {"type": "function", "function": {"name": "depth", "description": "Measures a river.", "parameters": {
    "type": "object", "properties": {"name": {"type": "string", "description": "Which"}, "unit": {"type": "string", "enum": ["m", "ft"]},
                                     "at": {"type": "array", "items": {"type": "number"}}}, "required": ["name"]}}}
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "depth", "arguments": {"name": "Rh\u00f4ne", "at": [1, 2.5]}}}


def cases():
    """Plain conversations, and then one with tools, which reaches far more of the language."""
    for turns in CONVERSATIONS:
        messages = [{"role": role, "content": content} for role, content in turns]
        for thinking in {}, {"enable_thinking": True}, {"enable_thinking": False}:
            yield {"messages": messages, "add_generation_prompt": turns[-1][0] == "user", "tools": None} | thinking
    yield {"add_generation_prompt": True, "tools": [TOOL], "messages": [
        {"role": "user", "content": "how deep?"}, {"role": "assistant", "content": "", "reasoning_content": "hm", "tool_calls": [CALL]},
        {"role": "tool", "name": "depth", "tool_call_id": CALL["id"], "content": "3"}]}


for path in sorted(pathlib.Path(sys.argv[1]).glob("*.jinja")):
    recorded = []
    for variables in cases():
        variables |= {"documents": None, "bos_token": "<s>", "eos_token": "</s>"}
        try:
            text = chat_template_utils._compile_jinja_template(path.read_text(encoding="utf-8")).render(variables)
        except Exception:
            text = None
        recorded.append({"variables": variables, "text": text})
    print(json.dumps({"path": str(path.resolve()), "cases": recorded}))
