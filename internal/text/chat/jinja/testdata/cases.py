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
{{ 7 / 2 }} {{ -7 // 2 }} {{ 7.5 // 2 }} {{ -7.5 % 2 }} {{ 2 ** 10 }} {{ 1e16 }} {{ 0.00001 }} {{ 1_000 * 1.0 }} {{ --1 }} {{ +true }} {{ 1 < 2 < 2 }}
{{ [1, 'a\'', "\"'\n\x01\u200b\xe9", none, true, (1,), (), (1, 2.5), {'a': [], 1: {} }] }} {{ 1, 2 }} {{ '\d\101' }} {{ 'ab' * 2 }} {{ 2 * [0] }}
{{ {'b': [1, (2,), none], 'a': {}, 'c': '<\xe9\n\b\x01"'} | tojson }} {{ {2: true, 1: 1.0} | tojson(sort_keys=true, separators=(',', ':')) }}
{{ {'a': [1, []], 'b': '\xe9\U0001f600\x7f'} | tojson(indent=2, ensure_ascii=true) }} {{ m | tojson }} {{ m }}
{{ [1, 2] == [1, 2.0] }} {{ (1,) == [1] }} {{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ 'a' < 'b' }} {{ [1, 2] >= [1] }} {{ 'a' in ('a', 'b') }}
{{ 'h\xe9llo'[1:3] }} {{ 'h\xe9llo'[::-2] }} {{ 'h\xe9'[-1] }} {{ 'a'[5] }} {{ [1, 2, 3, 4][3:0:-2] }} {{ (1, 2)[1:] }} {{ [[5]].0[0] }} {{ range(4)[-1] }}
{{ none.x is defined }} {{ 'a'.x is defined }} {{ 'a'.split is defined }} {{ {'items': 1}['items'] }} {{ {'items': 1}.items is number }} {{ [].append is defined }}
{% macro f(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{{ top }}{% set top = 0 %}{% endmacro %}{% set top = 1 %}{{ f(1) }} {{ f(c=3, a=2) | length }} {{ f() }} {{ top }}
{% set n = namespace({'a': 0}) %}{% macro down(i) %}{% set n.a = n.a + 1 %}{{ i }}{{ down(i - 1) if i }}{{ x }}{% endmacro %}{% for x in [3] %}{{ down(x) }}{% endfor %} {{ n.a }}
{% set a, (b, c) = 1, 'xy' %}{{ a ~ b ~ c }} {% for k, v in m.items() %}{{ k }}={{ v }}{% endfor %} {% for k in m %}{{ k }}{% endfor %} {{ m.keys() | list }} {{ m.values() | length }}
{% for i in 'abcd' %}{% if i == 'b' %}{% continue %}{% endif %}{{ loop.previtem }}{{ i }}{{ loop.nextitem }}{{ loop.revindex }}{{ loop.revindex0 }}{% if i == 'c' %}{% break %}{% endif %}.{% endfor %}
{% for i in [] %}a{% else %}b{% endfor %}{% for i in [1] %}a{% else %}b{% endfor %}{% for i in [1] %}{% break %}{% else %}c{% endfor %}
{% set x | upper | trim %} a{{ 1 }}{% set y = 1 %} {% endset %}{{ x }}{{ y }}{% filter replace('a', 'b') | upper %}aa{% endfilter %} {% raw -%} {{ a }} {%- endraw %}
{{ [3, 1, 2] | sort(reverse=true) }} {{ ['b', 'A', 'a'] | sort }} {{ ['b', 'A', 'a'] | unique | list }} {{ [1, 3] | max }} {{ ['B', 'a'] | min }} {{ [1, 2] | sum }} {{ [] | max }}
{{ {'b': 1, 'A': 2} | dictsort }} {{ {'b': 1, 'A': 2} | dictsort(by='value') }} {{ m | items | map('first') | join }} {{ [1, 2] | reverse | list }} {{ 'ab' | reverse }}
{% set l = [{'a': {'b': 1}, 'c': 0}, {'a': {'b': 2} }] %}{{ l | map(attribute='a.b') | list }} {{ l | map(attribute='c', default=9) | list }} {{ l | sum(attribute='a.b') }} {{ l | selectattr('a.b', 'equalto', 2) | list }} {{ l | rejectattr('c', 'defined') | list }} {{ l | selectattr('c') | list }} {{ l | join('-', attribute='c') }}
{% set g = [0, 1, 2] | select %}{{ g | list }} {{ g | list }} {{ not g }} {{ [1, 2, 3] | reject('odd') | list }} {{ [1, 2] | select('>', 1) | first }} {{ none | map('x') | list }}
{{ '' | default('a', true) }} {{ none | d(1) }} {{ x | default }} {{ x | default(none) }} {{ ' 4.7' | int }} {{ 'a' | int(3) }} {{ none | int }} {{ '2' | float }} {{ -2 | abs }} {{ -2.9 | int }}
{{ 'a\n\nb\n' | indent(2) }}|{{ 'a\n\nb' | indent('>', true, true) }} {{ "o'neil a-b (c" | title }} {{ "o'neil".title() }} {{ '\xdf\xe9' | upper }} {{ '\u0130\u03a3\u03a3 \u03a3' | lower }}
{{ '<' + ('<' | safe) + '"' }} {{ '<' ~ ('<' | safe) }} {{ '<&' | e | e }} {{ '{}-{}{{}}{a}'.format(1, [2], a='b') }} {{ '{1}{0}'.format(1, 2) }}
{{ ' a  b c '.split() }} {{ ' a  b c '.split(none, 1) }} {{ 'a,b,c'.split(',', 1) }} {{ 'a, b, c'.rsplit(', ', 1) }} {{ 'a\r\nb\n'.splitlines() }} {{ 'aaa'.replace('a', 'b', 2) }}
{{ '\xe9ab'.find('b') }} {{ 'a'.find('b') }} {{ 'aaa'.count('aa') }} {{ '-'.join(['a', 'b']) }} {{ 'ab'.startswith(('x', 'a')) }} {{ 'ab'.removeprefix('a') }} {{ 'ab'.removesuffix('b') }}
{{ -0.0 }} {{ 0 % -1.5 }} {{ '' | int(none) }} {{ [1, 2] | join(none) }} {{ m.items() is sequence }} {{ m.keys()[0] }} {{ range(3)[1:] | list }}
{{ 6 is divisibleby 3 }} {{ 1 is in [1] }} {{ 1 is sameas true }} {{ true is integer }} {{ true is number }} {{ 1.0 is float }} {{ m is sequence }} {{ 1 is sequence }} {{ range is callable }} {{ 2 is even }} {{ dict(a=1) }}
""".strip().split("\n")
rng = random.Random(1)


def spaced():
    """A template that tries white-space control."""
    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "x", "\u00a0"], k=rng.randrange(4)))

    def tag():
        left, right = rng.choices(["", "", "-", "+"], k=2)
        if rng.randrange(9) == 0:
            return f"{{%{left} raw {right.strip('+')}%}}{gap()}{{%{right} endraw {left}%}}"
        return rng.choice([f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}", f"{{{{{left} 1 {right.strip('+')}}}}}"])

    return gap() + "".join(tag() + gap() for _ in range(3))


for source in SOURCES + [spaced() for _ in range(int(sys.argv[1]))]:
    print(json.dumps([source, _compile_jinja_template(source).render(m={"role": "user", "content": "\x1f hi\n"})]))
