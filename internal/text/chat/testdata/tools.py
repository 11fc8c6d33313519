"""Records apply_chat_template's text for a tool loop, under each of some templates.

    python testdata/tools.py chattest/{json,xml,bare}.jinja > testdata/tools.jsonl
"""
import json
import pathlib
import sys

from transformers import AutoTokenizer

PARAMETERS = {
    "type": "object",
    "properties": {"zone": {"type": "string", "description": 'Zürich, "<b>" & \\'}, "at": {"maximum": 2**53 - 1, "default": 1e-7}},
    "required": ["zone"],
}
ARGUMENTS = {"zone": "é\n'x'", "at": 2**40, "on": True, "none": None, "more": {"b": [1.0, False], "a": {}}}
TOOLS = [{"name": "clock", "description": "Tells the time.", "parameters": PARAMETERS}]
TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "How late is it?"},
    {"role": "assistant", "content": "", "thinking": "Look it up.", "calls": [{"id": "a", "name": "clock", "arguments": ARGUMENTS}]},
    {"role": "tool", "content": '{"hour": 9}\n', "callID": "a"},
    {"role": "assistant", "content": "Nine.", "thinking": "So."},
    {"role": "user", "content": "And now?"},
]


def as_openai(turn: dict) -> dict:
    message = {"role": turn["role"], "content": turn["content"]}
    if "thinking" in turn:
        message["reasoning_content"] = turn["thinking"]
    if "calls" in turn:
        message["tool_calls"] = [{"type": "function", "id": call["id"], "function": call} for call in turn["calls"]]
    if "callID" in turn:
        message["tool_call_id"] = turn["callID"]
    return message


tokenizer = AutoTokenizer.from_pretrained(pathlib.Path(__file__).parent / "../../../../testdata/models/packed")
tools = [{"type": "function", "function": tool} for tool in TOOLS]
for path in sys.argv[1:]:
    template = pathlib.Path(path).read_text()
    for turns in TURNS[1:2], TURNS[:4], TURNS:
        messages = [as_openai(turn) for turn in turns]
        text = tokenizer.apply_chat_template(messages, tools=tools, chat_template=template, add_generation_prompt=True, tokenize=False)
        print(json.dumps({"template": path, "tools": TOOLS, "messages": turns, "text": text}))
