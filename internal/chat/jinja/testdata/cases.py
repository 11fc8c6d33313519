"""Records what transformers' Jinja environment renders: python testdata/cases.py 150 > testdata/cases.jsonl"""
import json
import random
import sys

from transformers.utils.chat_template_utils import _compile_jinja_template

SOURCES = r"""
{{ 1 + 2 * 3 - -4 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 1 ~ 2 * 3 }} {{ true + 1 }} {{ 2 > 1 }} {{ 2 <= 1 }} {{ 1 >= 1 }}
{{ none }} {{ missing }} {{ 0 or 'a' }} {{ 1 and '' }} {{ not 1 == 2 }} {{ 1 == true }} {{ 'a' != 1 }} {{ none == missing }}
{{ 'a' if false else 'b' if false else 'c' }} {{ ('a' if false) is defined }} {{ not missing is defined }}
{{ 'b' in 'abc' }} {{ 'b' not in ['a', 'b',] }} {{ 'role' in m }} {{ 1 in missing }} {{ [1] == 'a' }}
{{ 'a' "b" }} {{ '\u00e9\x41\t\\\'\"' }} {{ '}}' }} {{ 'é' | length }} {{ m | count }} {{ missing | length }}
{{ [1, 2, 3][-2:] | join('-') }} {{ [1, 2, 3][:-9] | length }} {{ ([1] + [2])[::-1] | first }} {{ [1, 2] | last }} {{ [][0] }}
{{ m.role | upper }} {{ 'aB' | capitalize }} {{ 'aB'.lower() }} {{ m['content'] | trim }}. {{ 'xax' | trim('x') }} {{ 3 | string + 'a' }}
{{ m.content.lstrip() }}.{{ m.content.rstrip() }}.{{ 'a,b,'.split(',') | length }} {{ 'aaa' | replace('aa', 'b') }}
{{ 'ab'.startswith('a') }} {{ 'ab'.endswith('a') }} {{ m.get('x') }} {{ m.get('x', 1) }} {{ m.get('role') }} {{ m.x | default(2) }}
{{ m is mapping }} {{ m is string }} {{ 'a' is iterable }} {{ 1 is true }} {{ false is false }} {{ m.x is not none }} {{ x is undefined }}
{% set x = 1 %}{% for i in range(3) %}{{ x }}{% set x = i + 5 %}{{ x }}{% endfor %}{{ x }}{{ i }}
{% set n = namespace(a=0) %}{% for i in range(5, 0, -2) %}{% set n.a = n.a + i %}{% endfor %}{{ n.a }}
{% for i in range(1, 6) if i % 2 %}{{ loop.index }}/{{ loop.length }}{{ loop.first }}{{ loop.last }} {% endfor %}
{% if [] %}a{% elif m %}b{% else %}c{% endif %}{% generation %}{% set g = 1 %}d{% endgeneration %}{{ g }}
""".strip().split("\n")
rng = random.Random(1)


def spaced():
    """A template that tries white-space control."""
    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "x", "\u00a0"], k=rng.randrange(4)))

    def tag():
        left, right = rng.choices(["", "", "-", "+"], k=2)
        return rng.choice([f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} 1 {right.strip('+')}}}}}"])

    return gap() + "".join(tag() + gap() for _ in range(3))


for source in SOURCES + [spaced() for _ in range(int(sys.argv[1]))]:
    print(json.dumps([source, _compile_jinja_template(source).render(m={"role": "user", "content": "\x1f hi\n"})]))
