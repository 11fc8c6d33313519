package pyjson

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

type shared struct {
	Name string `json:"name"`
	Size int    `json:"size"` // hidden by config's
}

type rope struct {
	Factor  float64   `json:"factor"`
	Factors []float32 `json:"factors"`
}

type config struct {
	shared
	Size    int32            `json:"size,omitempty"`
	Count   uint8            `json:"count"`
	Tied    *bool            `json:"tied"`
	Rope    *rope            `json:"rope"`
	ByID    map[int]string   `json:"by_id"`
	Pair    [2]int           `json:"pair"`
	Raw     json.RawMessage  `json:"raw"`
	Any     any              `json:"any"`
	Custom  []oneOrMany      `json:"custom"`
	Nested  map[string]*rope `json:"nested"`
	Skipped int              `json:"-"`
	Plain   json.Number
}

type oneOrMany []int

func (o *oneOrMany) UnmarshalJSON(value []byte) error {
	switch value[0] {
	case '[':
		return Unmarshal(value, (*[]int)(o))
	case '"':
		return io.ErrNoProgress
	}
	*o = oneOrMany{0}
	return Unmarshal(value, &(*o)[0])
}

func TestValues(t *testing.T) {
	for text, want := range map[string]config{
		"\uFEFF {\"name\": \"a\"}\r\n":                      {shared: shared{Name: "a"}, Size: 7},
		`{"Size": 1, "SIZE": 2, "plain": 3, "-": 4}`:        {Size: 7},
		`{"size": "x", "size": 2048.0, "count": -0.0}`:      {Size: 2048},
		`{"size": 1, "size": null, "raw": null}`:            {Size: 7},
		`{"\u0073ize": 1e3, "tied": false, "Plain": 1.50}`:  {Size: 1000, Tied: new(bool), Plain: "1.50"},
		`{"rope": {"factors": [1]}, "rope": {"factor": 2}}`: {Size: 7, Rope: &rope{Factor: 2}},
		`{"rope": {"factor": -Infinity, "factors": [Infinity, 1e999]}, "x": NaN}`: {
			Size: 7, Rope: &rope{math.Inf(-1), []float32{float32(math.Inf(1)), float32(math.Inf(1))}},
		},
		`{"by_id": {"1": "\ud83d\ude00\ud83d\n", "2": null}, "pair": [1, 2]}`: {Size: 7, ByID: map[int]string{1: "😀\uFFFD\n"}, Pair: [2]int{1, 2}},
		`{"raw": [NaN, "]"] , "any": {"a": [null, 1]}}`:                       {Size: 7, Raw: []byte(`[NaN, "]"]`), Any: map[string]any{"a": []any{nil, 1.0}}},
		`{"custom": [1, [2, 3]]}`:                                             {Size: 7, Custom: []oneOrMany{{1}, {2, 3}}},
	} {
		got := config{Size: 7}
		if err := Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

var refusals = map[string]string{
	`{"size": "1"}`:                          "size is a string, but should be a whole number",
	`{"size": 1.5}`:                          "size is 1.5, but should be a whole number",
	`{"size": NaN}`:                          "size is NaN, but should be a whole number",
	`{"size": 3000000000}`:                   "size is 3000000000, which is out of range",
	`{"count": -1}`:                          "count is -1, which is out of range",
	`{"name": true}`:                         "name is true, but should be a string",
	`{"tied": 1}`:                            "tied is 1, but should be true or false",
	`{"rope": {"factors": [1, null]}}`:       "rope.factors[1] is null, but should be a number",
	`{"nested": {"a\u001b": {"factor":[]}}}`: `nested["a\x1b"].factor is a list, but should be a number`,
	`{"by_id": {"x": ""}}`:                   "by_id.x has a key that should be a whole number",
	`{"pair": [1]}`:                          "pair has 1 items, but should have 2",
	`{"custom": [1, [2, {}]]}`:               "custom[1][1] is an object, but should be a whole number",
	`{"custom": [""]}`:                       "custom[0]: " + io.ErrNoProgress.Error(),
	`null`:                                   "the JSON is null, but should be an object",
	"{\n \"é\": 1,}":                         `invalid JSON at line 2, column 9: found '}', expected a key in double quotes`,
	`{} {}`:                                  `invalid JSON at line 1, column 4: found '{', expected nothing more`,
	`{"a": [1`:                               "the JSON ends early: unexpected EOF",
	"\xff\xfe{\x00":                          "the JSON is not UTF-8; save it in that encoding",
	strings.Repeat("[", 65):                  "the JSON nesting is over the limit of 64 levels",
}

func TestErrors(t *testing.T) {
	for text, want := range refusals {
		if err := Unmarshal([]byte(text), new(config)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	if err := Unmarshal([]byte(`{"custom": [""]}`), new(config)); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("%v hides the error of the method", err)
	}
}

// FuzzUnmarshal compares with encoding/json, wherever the two are meant to agree.
func FuzzUnmarshal(f *testing.F) {
	for text := range refusals {
		f.Add(text)
	}
	f.Add(`[{"a\"\\\/\b\ud800\udc00\udc00": -0.1e+2, "": [true, false, null, []]}, 0]`)
	f.Fuzz(func(t *testing.T, text string) {
		_ = Unmarshal([]byte(text), new(config))
		var got, want any
		err := Unmarshal([]byte(text), &got)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "IN\uFEFF") || strings.Count(text, "[")+strings.Count(text, "{") > maxDepth {
			return
		}
		if (err == nil) != json.Valid([]byte(text)) {
			t.Fatalf("got %v, but encoding/json disagrees", err)
		}
		if json.Unmarshal([]byte(text), &want) == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
