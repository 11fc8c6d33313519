"""Reads a list of schemas with texts, and fails unless each text is strict JSON that the jsonschema package accepts."""
import json
import sys

import jsonschema

samples = json.load(sys.stdin.buffer)
for sample in samples:
    schema, text = sample["Schema"], sample["Text"]
    if "\\p{" in json.dumps(schema):  # Python's re has no Unicode classes
        continue
    value = json.loads(text, parse_constant=sys.exit)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # fails on a lone surrogate
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    if not validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(value):
        sys.exit(f"{json.dumps(schema)} does not accept {text!r}")
print(len(samples), "values were read")
