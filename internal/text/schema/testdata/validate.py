"""Reads lines of [schema, text], and fails unless each text is strict JSON that the jsonschema package accepts."""
import json
import sys

import jsonschema

count = 0
for line in sys.stdin.buffer:
    schema, text = json.loads(line)
    value = json.loads(text, parse_constant=sys.exit)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # fails on a lone surrogate
    if not jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).is_valid(value):
        sys.exit(f"{json.dumps(schema)} does not accept {text!r}")
    count += 1
print(count, "values are valid")
