package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

func render(source string) (Text, error) {
	t, err := Parse(source)
	if err != nil {
		return Text{}, err
	}
	return t.Render(map[string]Value{"m": new(Dict).With("role", Literal("user")).With("content", Typed("\x1f hi\n"))}, time.Time{})
}

// recorded returns sources, each with what Jinja renders.
func recorded(t testing.TB) (cases [][2]string) {
	data, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c [2]string
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func TestAgainstJinja(t *testing.T) {
	for _, c := range recorded(t) {
		if got, err := render(c[0]); err != nil || got.s != c[1] {
			t.Errorf("%q: error %v\n got %q\nwant %q", c[0], err, got, c[1])
		}
	}
}

func TestTypedBytesStayMarked(t *testing.T) {
	for expression, want := range map[string]string{ // with ^ for each typed byte
		"('<' + c | trim | upper ~ '>').replace('H', 'ab')": "<ab^>",
		"['a', c] | tojson":                   `["a", "^^^^^^^^^^^"]`,
		"{c: 1}":                              `{'^^^^^^^^^': 1}`,
		"'<{}>'.format(c[::-1][1:]) * 2":      "<^^^^><^^^^>",
		"f(c.split() | map('title') | first)": "(^^)",
		"c | trim | list | sort | unique | join('-') | indent": "^-^",
	} {
		text, err := render("{% set c = m.content %}{% macro f(x) %}({{ x }}){% endmacro %}{{ " + expression + " }}")
		got := []byte(text.s)
		for i := range got {
			if text.AnyTyped(i, i+1) {
				got[i] = '^'
			}
		}
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v; want %q", expression, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		"{{ m | from_json }}":                  `filter "from_json"`,
		"{{ 'a'.zfill(2) }}":                   `method "zfill"`,
		"{{ 'a'.find('a', 1) }}":               `"find" with 2 arguments`,
		"{{ 1 | int(base=2) }}":                `argument "base"`,
		"{{ [].append(1) }}":                   `method "append"`,
		"{{ 1 is lower }}":                     `test "lower"`,
		"{{ lipsum() }}":                       `function "lipsum"`,
		"{{ strftime_now('%U') }}":             `"%U"`,
		"{{ 'ﬁ' | upper }}":                    "capital",
		"{{ '%d' % 2 }}":                       `operator "%" is not supported between a string and an integer`,
		"{{ '{:3}'.format(1) }}":               `format "{:3}"`,
		"{{ 1 % 0 }}":                          "zero",
		"{{ 65536 * 65536 }}":                  "number",
		"{{ m.items }}":                        "writing a function",
		"{{ missing.x }}":                      `undefined value "missing"`,
		"{{ range(*[1]) }}":                    "unpacking",
		`{{ '\N{DASH}' }}`:                     "escape",
		"{% call f() %}":                       `statement "call"`,
		"{% break %}":                          "outside a loop",
		"{% if 1 %}":                           "ends inside",
		"{{ 'a }}":                             "ends inside",
		"{{ a":                                 "ends inside",
		"{{ a ? b }}":                          `found "? b }}"`,
		"{# a":                                 "ends inside",
		"{% raw %}":                            "ends inside",
		"{{" + strings.Repeat("(", 999) + "}}": "too deep",
		strings.Repeat("a", maxSourceBytes+1):  "limit",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                                                  "too deep",
		"{% set n = namespace(l=1) %}{% for i in range(9999) %}{% set n.l = [n.l] %}{% endfor %}{{ n.l }}": "too deep",
	} {
		if _, err := render(source); err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, io.ErrUnexpectedEOF) != (want == "ends inside") {
			t.Errorf("%.40q: error %v, want %q", source, err, want)
		}
	}
}

// Each of these would take hours or gigabytes if it were not paid for.
func TestWorkIsBounded(t *testing.T) {
	const setUp = `{% set s = 'a' * 1000000 %}{% set spaces = ' ' * 1000000 %}{% set many = [s + 'b'] * 50000 %}
		{% set n = namespace(a=[1], b=[1]) %}{% for i in range(60) %}{% set n.a, n.b = [n.a, n.a], [n.b, n.b] %}{% endfor %}
		{% macro twice(i) %}{{ twice(i - 1) ~ twice(i - 1) if i }}{% endmacro %}`
	for i, expression := range []string{
		"s + 'c' in many", "many == [s + 'b'] * 50000", "many | sort", "many | unique", "many | join", "many | tojson", "many | string",
		"s * 2000000", "many * 2000000", "range(2000000000)", "n.a == n.b", "n.a < n.b", "n.a | string", "twice(60)",
		"s | list", "s | length", "s[-1]", "s | upper", "s.replace('a', s)", "s.strip(spaces + 'a')", "spaces | trim", "spaces.split()",
		"s.startswith(s)", "s[:500000] + 'b' in s", "{s: 1}", "m[s]", "s | int", "s.splitlines()", "[[1]] | tojson(indent=2000000000)",
		"many | map('length')", "many | select('eq', s + 'b')", "'{0}{0}'.format(s)", "s | title", "s | indent",
	} {
		if testing.Short() && i%8 != 0 {
			continue
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := render(setUp + "{% for i in many %}{% for j in many %}{% set x = " + expression + " %}{% endfor %}{% endfor %}")
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 8*baseWork {
			t.Errorf("%s: error %v after allocating %d MiB", expression, err, used>>20)
		} else if !strings.Contains(err.Error(), "too much work") {
			t.Errorf("%s: %v", expression, err)
		}
	}
}

func FuzzRender(f *testing.F) {
	for _, c := range recorded(f)[:40] {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, source string) {
		if text, _ := render(source); text.typed != nil && len(text.typed) != len(text.s) {
			t.Errorf("%d marks for %q", len(text.typed), text)
		}
	})
}
