"""Whatever a template does to a caller's text, that text and no other stays marked."""

import re
from pathlib import Path

from text_driver import ask, render
from transformers.utils.chat_template_utils import _compile_jinja_template

TOKENIZER = Path(__file__).parents[2] / "data" / "qwen3-genai-fp32"

# The caller writes only Xs, and the templates have none.
VARIABLES = {"x": "XXX", "d": {"XX": "X"}}
PRELUDE = (
    "{% macro wrap(v) %}{% set t %}a{{ v }}{% endset %}{% filter trim %} {{ t }}b{% endfilter %}"
    "{% endmacro %}{% set s = ' a' + x + ' b' %}{% set l = [x, 'a'] %}{% set m = [{'k': x}] %}"
)
EXPRESSIONS = r"""
'a' + x ~ 'b'; s[1:-1]; s[::-1]; s[2]; s * 2; l; d; l * 2 + l; 'a%s' % x; wrap(x); x if x else ''
s | capitalize; s | lower; s | upper; s | title; s | trim; s | string; l | string; s | reverse
s | replace('a', 'b'); 'a-b' | replace('-', x); ('a\n' + x) | indent; 'a\nb' | indent(x)
nope | default(x); s | d; 'a' | int(x); 'a' | float(x); 'a%s' | format(x); s | safe; s | escape
(s ~ '<') | e; '<' | safe + s; s | safe + '<'; '%s' | safe % s; [s | safe]; (s | safe).join(l)
[d, 'a'] | tojson; d | tojson(true, 1, sort_keys=true); [1, 2] | tojson(indent=x, separators=(x, x))
d | dictsort; d | items | list; l | first; x | last; s | list; l | join('a'); 'ab' | join(x)
l | map('upper') | list; m | map(attribute='k') | list; m | map(attribute='j', default=x) | list
l | max; [x] | min; l | reject('none') | list; m | rejectattr('j') | list; l | select | list
m | selectattr('k') | list; l | sort; l | reverse | list; [l, l] | sum(start=[]); l | unique | list
s.capitalize(); s.lower(); s.upper(); s.title(); s.strip(); s.lstrip(' a'); s.rstrip('b')
'{}a{k}'.format(x, k=x); s.format(); 'a'.join(l); x.join('ab'); s.replace('a', x)
s.removeprefix(' a'); s.removesuffix('b'); s.split(); s.split('a'); s.rsplit('a'); s.splitlines()
d.get(x[1:]); d.get('k', x); d.items() | list; d.keys() | list; d.values() | list
dict(d, k=x); namespace(k=x).k; strftime_now(x); s.replace('', 'a')
"""
CASES = [case for line in EXPRESSIONS.strip().splitlines() for case in line.split("; ")]
TEXTLESS = {"abs", "count", "endswith", "find", "length", "raise_exception", "range", "startswith"}


def test_marks_survive(build_dir):
    templates = [PRELUDE + "{{" + case + "}}" for case in CASES]
    answers = ask(build_dir, TOKENIZER, [render(t, **VARIABLES) for t in templates])
    for case, template, answer in zip(CASES, templates, answers, strict=True):
        text = _compile_jinja_template(template).render(**VARIABLES)
        assert answer.get("text", answer) == text, case
        assert answer["marked"].upper() == "X" * text.upper().count("X") != "", case


def test_escapes_are_marked(build_dir):
    templates = ["{{ x | e }}", "{{ (x | tojson(true))[1:-1] }}", "{{ ([x] | string)[2:-2] }}"]
    for answer in ask(build_dir, TOKENIZER, [render(t, x="<é\n\x00'\">") for t in templates]):
        assert answer["marked"] == answer["text"] != ""


def test_the_cases_use_every_filter_method_and_function(build_dir):
    [names] = ask(build_dir, TOKENIZER, [{"builtins": True}])
    used = re.findall(r"\| (\w+)", EXPRESSIONS) + re.findall(r"(\w+)\(", EXPRESSIONS)
    assert set(names) - set(used) == TEXTLESS
