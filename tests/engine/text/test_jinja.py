"""Templates render as they do in transformers' Jinja environment."""

import itertools
import random
from pathlib import Path

import pytest
from text_driver import ask, render
from transformers.utils.chat_template_utils import _compile_jinja_template

TOKENIZER = Path(__file__).parents[2] / "data" / "qwen3-genai-fp32"

VARIABLES = {
    "s": "  Héllo, wörld 😀\n",
    "odd": 'it\'s "q" \\ <b>&\t\x01\x7f\xa0\u2028',
    "n": [3, 1, 2],
    "d": {"z": 1, "a": [True, None, 1.5, {}], "items": "key", "é": {"k": []}},
    "people": [{"name": "bo", "age": 7}, {"name": "Al", "age": 9, "pet": "cat"}],
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 2 ** 3 ** 2, 2 ** -1, 7.5 // 2, -7.5 % 2, +n[0]
1.0, 1e16, 1e15, 1.5e-5, 0.1 + 0.2, true + 1, -n[0] | abs, 1 ~ 2 * 3, 'a' 'b'
3 * 'ab', n * 2, n + n
1 < 2 < 3, 1 < 3 < 2, 'a' <= 'b', 1 == 1.0, n == [3, 1, 2], (1,) == [1], d == d
nope == nada, 2 >= 2
0 or '' or 'x', 1 and [], not n, not 1 in n, 4 not in n, 'z' in d, 'ö' in s, 1 in nope
('a' if false) ~ 'b', 1 if 0 else 2 if 0 else 3, (), (1,), {'a': {'b': 1}}, [nope], {1: 2, 1: 3}
s[3], s[-2], s[99], s[2:7], s[::-1], s[-4:], s[9:2:-3], n[1:], n[:-9], n[::-2], n[-3], n[3], n.0
d.z, d['a'][2], d.nope, d['items'], d.items is callable, none.x, d.get('q')
d.get('q', 5), d.get('z')
d.items() | list, d.keys() | list, d.values() | list, dict(a=1)
range(3) | list, range(9, 2, -3) | list
'\x41\u00e9\U0001F600\101\q\n', odd, "it's", d
s.strip(), s.lstrip(), s.rstrip('\n😀'), s.strip(' H'), s.split(), s.split('l'), s.split('l', 1)
s.split(None, 1), s.rsplit('l', 1), 'a\r\nb\n\nc\n'.splitlines(), ''.split(','), 'aaa'.rsplit('aa')
s.startswith('  H'), s.endswith(('x', '\n')), s.find('w'), s.find('?'), s.count('l'), '-'.join(d)
s.replace('l', 'LL'), s.replace('l', '', 2), 'é😀'.replace('', '.')
s.removeprefix(' '), s.removesuffix('\n')
s.upper(), s.lower(), "it's a-b".title(), "it's a-b" | title
'aB c' | capitalize, 'ßİ' | upper, 'İ' | lower
'{} {}'.format(1, s), '{1}{0}{{}}{k}'.format('a', 'b', k=n), '%s: %d%%' % ('a', 2), '%s' | format(n)
s | trim, 5 | trim, s | length, d | count, nope | length, n | string
nope | string, 121 | replace(1, 3)
nope | default('x'), '' | default('x'), '' | d('x', true), none | default(1), nope | default
'12' | int, ' -3.9' | int, 'x' | int(7), none | int, 2.9 | int, '2.5' | float
'x' | float, 3 | float
n | first, n | last, s | last, [] | first, d | first, 'ab' | list
n | reverse | list, 'aé' | reverse
n | sort, n | sort(reverse=true), people | sort(attribute='name')
['b', 'A', 'a'] | sort(case_sensitive=true)
n | max, n | min, people | max(attribute='age'), n | sum
people | sum('age', 1), ['a', 'A', 'b'] | unique | list
d | dictsort, {'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, nope | items | list
n | join, n | join(', '), people | join('/', attribute='name')
n | map('string') | list, [n] | map('join', '+') | list
people | map(attribute='pet', default='-') | list
[d] | map(attribute='a.2') | list, none | map('int') | list
n | select('odd') | list, n | reject('>', 1) | list, [0, 1] | select | list
'yes' if [] | select else 'no'
people | selectattr('pet') | list
people | rejectattr('name', 'in', ['bo']) | list, people | selectattr('age', 'equalto', 7) | list
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> '), s | safe | length
d | tojson, odd | tojson, s | tojson(ensure_ascii=true), odd | tojson(true)
{1: (2,), none: 1e20} | tojson
d | tojson(indent=2), n | tojson(indent=0), d | tojson(separators=(',', ':'), sort_keys=true)
s is string, d is mapping, d is sequence, nope is iterable, 1 is iterable
true is number, true is integer
1 is float, 0 is false, false is false, 1 is not true, true is boolean
none is none, nope is undefined
6 is divisibleby 3, 3 is even, 1 is in n, 1 is sameas true
false is sameas false, 2 is ge(2), range is defined
strftime_now('%%') is string, strftime_now('%Y') | length
""".strip().splitlines()

STATEMENTS = [
    "{% for x in n %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop['nextitem']] }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ loop.index }}/{{ loop.length }}{% else %}no{% endfor %}",
    "{% for x in nope %}x{% else %}empty{% endfor %}",
    "{% for x in n %}{% break %}{% else %}else{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}",
    "{% for c in 'é😀' %}{{ c }},{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}{% endif %}"
    "{{ x }}{% endfor %}",
    "{% set x = 1 %}{% for i in n %}{{ x }}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% if true %}{% set x, y = 1, 2 %}{% endif %}{{ x }}{{ y }}",
    "{% set ns = namespace(t=0) %}{% for i in n %}{% set ns.t = ns.t + i %}{% endfor %}{{ ns.t }}",
    "{% macro f(a, b=a + 1) %}{{ a }}{{ b }}{{ i }}{{ late }}{% endmacro %}{% set late = '!' %}"
    "{% for i in n %}{{ f(i) }}{{ f(b=0, a=i) | length }}{% endfor %}",
    "{% macro down(k) %}{{ k }}{{ down(k - 1) if k }}{% endmacro %}{{ down(20) }}",
    "{% macro f(a, b, c=0) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ f(*n) }}{{ f(9, *'a', c=1) }}",
    "{% macro f(a) %}[{{ caller(a) if caller is defined }}]{% endmacro %}{% for i in n %}"
    "{% call(v, w=2) f(i + 1) %}{{ i }}{{ v }}{{ w }}{% endcall %}{% endfor %}{{ f(0) }}",
    "{% macro f() %}{{ caller() * 2 }}{% endmacro %}"
    "{% call f() %}a{% call f() %}b{% endcall %}{% endcall %}",
    "{% set x | trim | upper %} a{{ n }} {% endset %}[{{ x }}]{% filter upper %}b{% endfilter %}",
    "{% generation %}{{ s }}{% endgeneration %}{# {{ not }} {% code %} #}{{ '}}' }} { } #} %}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}fine\n\n",
]

FAILURES = {
    "{{ raise_exception('No ' ~ 1) }}": "line 1: No 1",
    "\n\n{{ nope.x }}": "line 3: 'nope' is undefined",
    "{{ 'a' + 1 }}": "cannot apply + to a string and an integer",
    "{{ 1 % 0 }}": "division by zero",
    "{{ n.append(1) }}": "the method append of a list",
    "{{ [1, 'a'] | sort }}": "cannot apply <",
    "{{ nope | tojson }}": "'nope' is undefined",
    "{{ s | no_such_filter }}": "the filter no_such_filter is not implemented",
    "{{ s | trim(size=1) }}": "trim takes only",
    "{% for x in none %}{% endfor %}": "cannot loop over none",
    "{% set a, b = n %}": "cannot unpack 3 values",
    "{% set d.x = 1 %}": "cannot set an attribute of a mapping",
    "{% macro f() %}{% endmacro %}{{ f(1) }}": "does not take these arguments",
    "{% call f %}{% endcall %}": "the tag call needs a call",
    "{% if 1 %}": "expected 'endif'",
    "{% endfor %}": "out of place",
    "{% break %}": "outside a loop",
    "{% include 'x' %}": "the tag include is not implemented",
    "{{ 'a }}": "a string does not end",
    "{{ 1 + }}": "expected a value",
    "{# a": "a comment does not end",
}


def assert_same_text(build_dir, templates):
    answers = ask(build_dir, TOKENIZER, [render(t, **VARIABLES) for t in templates])
    for template, answer in zip(templates, answers, strict=True):
        expected = _compile_jinja_template(template).render(**VARIABLES)
        assert answer.get("text", answer) == expected, template


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions(build_dir):
    assert_same_text(build_dir, ["{{ [" + line + "] }}" for line in EXPRESSIONS])


def test_statements(build_dir):
    assert_same_text(build_dir, STATEMENTS)


def test_every_slice(build_dir):
    bounds = ["", -4, -1, 0, 2, 5]
    slices = itertools.product(bounds, bounds, ["", -1, 2, -9])
    template = "{{ n[@] }}{{ 'aé😀'[@] }}"
    assert_same_text(build_dir, [template.replace("@", ":".join(map(str, s))) for s in slices])


def test_white_space_control(build_dir):
    rng = random.Random(0)

    def tag():
        left, right = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+"])
        output = "{{" + left + " 1 " + right.strip("+") + "}}"
        return rng.choice([f"{{%{left} set x = 1 {right}%}}", f"{{#{left} c {right}#}}", output])

    def gap():
        return "".join(rng.choices([" ", "\t", "\n", "\n", "a", "\xa0"], k=rng.randrange(4)))

    assert_same_text(build_dir, [gap() + tag() + gap() + tag() + gap() for _ in range(500)])


def test_failures(build_dir):
    answers = ask(build_dir, TOKENIZER, [render(t, **VARIABLES) for t in FAILURES])
    for (template, cause), answer in zip(FAILURES.items(), answers, strict=True):
        with pytest.raises(Exception):  # noqa: B017 (Jinja lets Python's own errors through)
            _compile_jinja_template(template).render(**VARIABLES)
        assert cause in answer.get("error", ""), template


def test_safe_strings(build_dir):
    """Whether each result is safe shows in its repr, and what it escapes in its text."""
    expressions = """
        h; h + odd; odd + h; h + h; h ~ odd; h * 2; h[0]; h[1:]; odd | e; h | e; 1 | safe
        h | trim; h | upper; h | title; h | capitalize; h | replace('a', odd); h | indent('<', true)
        h | first; h | last; h | reverse; h | list; [h, odd] | join(h); h | tojson; h | default(1)
        h % odd; h % h; h | format(n); '%s' % h; h.format(odd); h.join([odd, h]); '<'.join([h, h])
        h.strip('<'); h.title(); h.replace('<', odd); h.split(); h.rsplit('a'); h.splitlines()
        h | string; h.removeprefix('<'); h == h ~ ''; h is string; '<' in h
        '"' + d | tojson | safe + '"'
    """
    cases = [case for line in expressions.strip().splitlines() for case in line.split(";")]
    prelude = "{% set h = '<a %s\\n{}>' | safe %}"
    assert_same_text(build_dir, [prelude + "{{ [" + case + "] }}" for case in cases])


def grow(start, step):
    loop = "{% for i in range(999) %}{% set ns.v = " + step + " %}{% endfor %}"
    return "{% set ns = namespace(v=" + start + ") %}" + loop


def test_limits(build_dir):
    limits = {
        "{% set r = range(9999) %}{% for i in r %}{% for j in r %}" + "{% endfor %}" * 2: "steps",
        "{% set t = 'a' * 8000000 %}{% for i in range(999) %}{{ 'b' in t }}{% endfor %}": "of work",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "levels of recursion",
        "{% for i in range(9999) %}{{ 'a' * 9999 }}{% endfor %}": "bytes in a text",
        "{{ 'a' * 9999999999999 }}": "bytes in a text",
        "{{ ('a' * 9999).replace('a', 'b' * 9999) }}": "bytes in a text",
        "{{ range(9999) | list | tojson(indent=9999) }}": "bytes in a text",
        "{{ range(9999999999) }}": "items in a list",
        "{{ [1] * 9999999999 }}": "items in a list",
        "{{ [] | map(*['map'] * 9999) }}": "64 arguments",
        "{{ 9 ** 9999999999 }}": "64 bits",
        grow("'a'", "ns.v ~ ns.v"): "bytes in a text",
        grow("[]", "[ns.v]"): "levels of nesting",
        grow("[]", "[ns.v, ns.v]"): "bytes in a value",
        "{{ " + "(" * 9999 + "}}": "nesting passes",
        "{{ " + "not " * 9999 + "1 }}": "nesting passes",
        "{% if 1 %}" * 9999: "nesting passes",
        "{{ 1" + " + 1" * 99999 + " }}": "a chain of operators",
        "a" * (2**20 + 1): "the limit is 1048576",
    }
    answers = ask(build_dir, TOKENIZER, [render(template) for template in limits])
    for (template, limit), answer in zip(limits.items(), answers, strict=True):
        assert limit in answer.get("error", ""), template[:100]
