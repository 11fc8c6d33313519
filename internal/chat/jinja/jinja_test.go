package jinja

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"
)

func render(source string) (Text, error) {
	t, err := Parse(source)
	if err != nil {
		return Text{}, err
	}
	return t.Render(Dict{"m": Dict{"role": Literal("user"), "content": Typed("\x1f hi\n")}}, time.Time{})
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
	text, err := render("{{ ('<' + m.content | trim | upper ~ '>').replace('H', 'ab') }}")
	if err != nil || text.s != "<abI>" || text.AnyTyped(0, 3) || !text.AnyTyped(3, 4) || text.AnyTyped(4, 5) {
		t.Errorf("%q, typed %v, error %v", text, text.typed, err)
	}
}

func TestRefusals(t *testing.T) {
	const often = "{% set n = namespace(s='ab') %}{% for i in range(9999) %}"
	for source, want := range map[string]string{
		"{{ m | tojson }}":                     `filter "tojson/0"`,
		"{{ 'a'.split(',', 1) }}":              `method "split/2"`,
		"{{ 1 is odd }}":                       `test "odd/0"`,
		"{{ lipsum() }}":                       `function "lipsum/0"`,
		"{{ strftime_now('%j') }}":             `"%j"`,
		"{{ 'ß' | upper }}":                    "beyond ASCII",
		"{{ 1 / 2 }}":                          `operator "/"`,
		"{{ 1 % 0 }}":                          "zero",
		"{{ 65536 * 65536 }}":                  "number",
		"{{ m }}":                              "not supported",
		"{{ m.items }}":                        `method "items"`,
		"{{ missing.x }}":                      "undefined",
		"{{ 1 < 2 < 3 }}":                      `found "<"`,
		`{{ '\d' }}`:                           "escape",
		"{% macro f() %}":                      `statement "macro"`,
		"{% if 1 %}":                           "ends inside",
		"{{ 'a }}":                             "not closed",
		"{# a":                                 "not closed",
		"{{" + strings.Repeat("(", 999) + "}}": "too deep",
		strings.Repeat("a", maxSourceBytes+1):  "limit",
		"{{ range(2000000000) }}":              "too much work",
		often + "{% set n.s = n.s + n.s %}{% endfor %}": "too much work",
	} {
		if _, err := render(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: error %v, want %q", source, err, want)
		}
	}
}

func FuzzRender(f *testing.F) {
	for _, c := range recorded(f)[:20] {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, source string) {
		if text, _ := render(source); len(text.typed) != len(text.s) {
			t.Errorf("%d marks for %q", len(text.typed), text)
		}
	})
}
