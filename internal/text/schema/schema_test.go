package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// testVocabulary has each byte as the token of that id, and then some that span several parts of a value.
func testVocabulary() *Vocabulary {
	var texts [][]byte
	for b := range 256 {
		texts = append(texts, []byte{byte(b)})
	}
	for _, text := range []string{`{"`, `":`, `","`, `":"`, `"}`, `"}]`, `[[`, `]]`, `},{"`, "\n  ", "name", "name", "null", "true", "12", "é", "\xa9\"", `\u`, `\ud83d`, `"`} {
		texts = append(texts, []byte(text))
	}
	return vocabularyOf(texts)
}

func allowed(m *Matcher, tokensLeft int) (ids []int) {
	logits := make([]float32, len(m.vocabulary.texts)+3)
	m.Mask(logits, tokensLeft)
	for id, logit := range logits {
		if logit == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

type grammar interface{ Start(*Vocabulary) *Matcher }

// accepts feeds text to a matcher byte by byte, through its masks.
func accepts(s grammar, v *Vocabulary, text string) bool {
	m := s.Start(v)
	for i := range len(text) {
		if !slices.Contains(allowed(m, math.MaxInt), int(text[i])) {
			return false
		}
		m.Accept(int(text[i]))
	}
	return m.Complete()
}

func wantVerdicts(t *testing.T, g grammar, v *Vocabulary, name string, valid, invalid []string) {
	t.Helper()
	for i, text := range slices.Concat(valid, invalid) {
		if want := i < len(valid); accepts(g, v, text) != want {
			t.Errorf("%.2000s: %q should give %t", name, text, want)
		}
	}
}

// generate plays a random model, which has at most limit tokens.
func generate(s grammar, v *Vocabulary, rng *rand.Rand, limit int) (text []byte, complete bool) {
	m := s.Start(v)
	for left := limit; left > 0 && !m.Done() && (!m.Complete() || rng.IntN(8) > 0); left-- {
		ids := allowed(m, left)
		if len(ids) == 0 {
			break
		}
		id := ids[rng.IntN(len(ids))]
		if punctuation := int(`",\]}`[rng.IntN(5)]); rng.IntN(2) == 0 && slices.Contains(ids, punctuation) {
			id = punctuation // or else nearly all of the text would be one string
		}
		m.Accept(id)
		text = append(text, v.texts[id]...)
	}
	return text, m.Complete()
}

type recording struct {
	Schema         json.RawMessage
	Valid, Invalid []string
}

func (r recording) draft() string {
	if bytes.Contains(r.Schema, []byte("draft-07")) {
		return "http://json-schema.org/draft-07/schema#"
	}
	return "https://json-schema.org/draft/2020-12/schema"
}

// TRIT_SCHEMA_CASES names a larger output of testdata/cases.py.
func recordings(t testing.TB) (list []recording) {
	cases := cmp.Or(os.Getenv("TRIT_SCHEMA_CASES"), "testdata/cases.jsonl")
	for _, path := range []string{cases, "testdata/zod.jsonl", "testdata/schemars.jsonl"} {
		for line := range bytes.Lines(testkit.Must(os.ReadFile(path))) {
			var r recording
			testkit.Check(t, json.Unmarshal(line, &r))
			list = append(list, r)
		}
	}
	if testing.Short() {
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		return list[:20]
	}
	return list
}

func TestAgainstRecordedVerdicts(t *testing.T) {
	v := testVocabulary()
	for _, r := range recordings(t) {
		s, err := Compile(r.Schema)
		if err != nil {
			if len(r.Valid) > 0 || !strings.Contains(err.Error(), "no value") {
				t.Errorf("%s: %v", r.Schema, err)
			}
			continue
		}
		wantVerdicts(t, s, v, string(r.Schema), r.Valid, r.Invalid)
	}
}

func TestARandomModelWritesValidValues(t *testing.T) {
	vocabularies := []*Vocabulary{testVocabulary()}
	for _, path := range []string{"../../../testdata/models/packed", "../tokenizer/testdata/pieces/llama.model"} {
		tok := testkit.Must(tokenizer.LoadFS(testkit.Must(tokenizer.FS(path))))
		vocabularies = append(vocabularies, NewVocabulary(tok, tok.Size()+5))
	}
	rng := rand.New(rand.NewPCG(1, 1))
	var written []sample
	for _, r := range recordings(t) {
		s, err := Compile(r.Schema)
		for i := 0; i < 9 && err == nil; i++ {
			limit := int(s.root.shortest) + []int{0, 10, 150}[i/3]
			text, complete := generate(s, vocabularies[i%3], rng, limit)
			if !complete || !json.Valid(text) || !utf8.Valid(text) {
				t.Fatalf("%s in %d tokens: %q", r.Schema, limit, text)
			}
			written = append(written, sample{r.Schema, string(text)})
		}
	}
	validate(t, written)
}

type sample struct {
	Schema json.RawMessage
	Text   string
}

// validate asks an independent validator.
func validate(t *testing.T, samples []sample) {
	t.Run("jsonschema", func(t *testing.T) {
		python := os.Getenv("TRIT_JSONSCHEMA_PYTHON")
		if python == "" {
			t.Skip("set TRIT_JSONSCHEMA_PYTHON to a Python that has jsonschema, or run .ci/suites")
		}
		command := exec.Command(python, "testdata/validate.py")
		command.Stdin = bytes.NewReader(testkit.Must(json.Marshal(samples)))
		out, err := command.CombinedOutput()
		t.Logf("%s", out)
		testkit.Check(t, err)
	})
}

func TestSyntax(t *testing.T) {
	s, v := testkit.Must(Compile([]byte("\uFEFF{}"))), testVocabulary()
	for want, texts := range map[bool][]string{
		true: {
			" {\n  \"a\": [1, -0.5e+10],\n\t\"\": { }\n}", `"\ud83d\ude00\u00E9\/"`, "\"\U0010FFFF\x7f\"", strings.Repeat("9", 18),
			strings.Repeat("[", maxNesting) + strings.Repeat("]", maxNesting),
		},
		false: {
			"", "01", "1.", "1e100", "[1,]", "{} ", "[  ]", "[\n" + strings.Repeat(" ", maxIndent+1) + "]", strings.Repeat("9", 19),
			`"\ud83d"`, `"\ude00"`, `"\x"`, "\"\n\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"", "\"\xc3\"",
			strings.Repeat("[", maxNesting+1) + strings.Repeat("]", maxNesting+1),
		},
	} {
		for _, text := range texts {
			if accepts(s, v, text) != want {
				t.Errorf("%q should give %t", text, want)
			}
		}
	}
	extra := testkit.Must(Compile([]byte(`{"properties": {"ab": {"type": "null"}}, "additionalProperties": true}`)))
	for text, want := range map[string]bool{`{"a":1,"abc":1,"é":1}`: true, `{"ab":1}`: false, `{"a\u0062":1}`: false, `{"a":1,"ab":1}`: false, `1`: false} {
		if accepts(extra, v, text) != want {
			t.Errorf("%s should give %t", text, want)
		}
	}
}

func TestSteeringCountsTokensNotBytes(t *testing.T) {
	s, v := testkit.Must(Compile([]byte(`{"properties": {"name": {"type": "string"}}, "required": ["name"]}`))), testVocabulary()
	rng := rand.New(rand.NewPCG(2, 2))
	for limit, want := range map[int]string{4: `{"name":""}`, 3: `{"name":"`} {
		if text, _ := generate(s, v, rng, limit); string(text) != want {
			t.Errorf("in %d tokens: %s", limit, text)
		}
	}
}

func TestACompleteValueIsNotSpoiledByTheLastToken(t *testing.T) {
	m := testkit.Must(Compile([]byte(`{"enum": [1, 1.5]}`))).Start(testVocabulary())
	if m.Accept('1'); len(allowed(m, 1)) != 0 || len(allowed(m, 2)) != 1 {
		t.Errorf("allowed %v with one token left, and %v with two", allowed(m, 1), allowed(m, 2))
	}
}

func TestAChoiceThatCannotBeSpelledIsAvoided(t *testing.T) {
	s := testkit.Must(Compile([]byte(`{"enum": ["ax", "b"]}`)))
	m := s.Start(vocabularyOf([][]byte{[]byte(`"`), []byte("a"), []byte("b")}))
	if m.Accept(0); !slices.Equal(allowed(m, math.MaxInt), []int{2}) {
		t.Errorf("allowed %v", allowed(m, math.MaxInt))
	}
}

func TestCompleteAndDone(t *testing.T) {
	tok := testkit.Must(tokenizer.LoadFS(testkit.Must(tokenizer.FS("../../../testdata/models/packed"))))
	v := NewVocabulary(tok, tok.Size())
	for text, want := range map[string][2]bool{"": {}, "1": {true, false}, `"a`: {}, `"a"`: {true, true}, "x": {false, true}, `"<|eot_id|>`: {false, true}} {
		m := testkit.Must(Compile([]byte("true"))).Start(v)
		for _, id := range testkit.Must(tok.EncodeBare(text, nil)) {
			m.Accept(id)
		}
		ids := allowed(m, 99)
		if got := [2]bool{m.Complete(), m.Done()}; got != want || m.Done() != (len(ids) == 0) || slices.ContainsFunc(ids, tok.IsSpecial) {
			t.Errorf("after %q: complete and done are %v, and %d tokens allowed", text, got, len(ids))
		}
	}
}

// Each level doubles the ways to read the text so far.
func TestAmbiguityDoesNotMultiply(t *testing.T) {
	branch := `{"type": "array", "prefixItems": [{"$ref": "#"}, {"const": %d}], "items": false}`
	s := testkit.Must(Compile(fmt.Appendf(nil, `{"anyOf": [`+branch+`,`+branch+`, {"type": "string"}]}`, 1, 2)))
	if !accepts(s, testVocabulary(), strings.Repeat("[", 30)+`"a"`+strings.Repeat(",1],2]", 15)) {
		t.Error("refused")
	}
}

func TestALongTextTakesBoundedMemory(t *testing.T) {
	m := testkit.Must(Compile([]byte(`{"maxLength": 99999}`))).Start(testVocabulary())
	m.Accept('"')
	for range 2 * maxMasks {
		allowed(m, math.MaxInt)
		m.Accept('a')
	}
	if m.Accept('"'); !m.Complete() || m.masks > maxMasks+1 {
		t.Errorf("complete: %t, with %d masks", m.Complete(), m.masks)
	}
}

var refusals = map[string]string{
	`{"properties": {"a": {"multipleOf": 2}}}`:        `at "#/properties/a": the keyword "multipleOf" is not supported`,
	`{"items": {"pattern": "(?!a)"}}`:                 `at "#/items/pattern": look-around`,
	`{"items": {"uniqueItems": true}}`:                `"uniqueItems"`,
	`{"not": {"type": "null"}}`:                       `"not"`,
	`{"format": "colour"}`:                            `format "colour"`,
	`{"format": "date", "maxLength": 3}`:              "no value",
	`{"minProperties": 2}`:                            "only up to 1",
	`{"properties": {"a": {}}, "maxProperties": 0}`:   "listed properties",
	`{"oneOf": [{"type": "number"}, {"minimum": 0}]}`: "oneOf",
	`{"$ref": "other.json"}`:                          "does not start with #",
	`{"$ref": "#/$defs/a"}`:                           "points to nothing",
	`{"anyOf": [{"$ref": "#"}]}`:                      "refers to itself",
	`{"type": "int"}`:                                 `no type "int"`,
	`{"required": "a"}`:                               "must be a list",
	`{"minimum": "1"}`:                                "must be a number",
	`{"maxItems": -1}`:                                "whole number",
	`{"minLength": 99999999999}`:                      "shortest value",
	`{"const": NaN}`:                                  "not JSON",
	`{"type": "integer", "minimum": 1e30}`:            "no value",
	`{"type": "object", "required": ["a"], "additionalProperties": {"$ref": "#"}}`: "no value",
	`[]`: "must be an object",
	`{`:  "ends early",
	`{"$defs": {"a": {"type": "object", "required": ["k"], "properties": {"k": {"const": "a"}}}}, "oneOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/a"}]}`: "oneOf",
}

func TestRefusals(t *testing.T) {
	var names []string
	for i := range 9000 {
		names = append(names, fmt.Sprintf(`"%d": {"$ref": "#"}`, i))
	}
	large := map[string]string{
		strings.Repeat(" ", MaxBytes) + "{}":                        "over the limit",
		`{"anyOf": [` + strings.Repeat("{},", maxRivals+1) + `{}]}`: "alternatives",
		`{"properties": {` + strings.Join(names, ",") + `}}`:        "too complex",
	}
	if testing.Short() {
		large = nil
	}
	for _, cases := range []map[string]string{refusals, large} {
		for text, want := range cases {
			if _, err := Compile([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.80s: error %v, want %s", text, err, want)
			}
		}
	}
}

func FuzzCompile(f *testing.F) {
	for text := range refusals {
		f.Add([]byte(text), uint64(0))
	}
	for _, r := range recordings(f)[:20] {
		f.Add([]byte(r.Schema), uint64(1))
	}
	v := testVocabulary()
	f.Fuzz(func(t *testing.T, schema []byte, seed uint64) {
		s, err := Compile(schema)
		if err != nil || s.root.shortest > 200 {
			return
		}
		text, complete := generate(s, v, rand.New(rand.NewPCG(seed, 0)), int(s.root.shortest)+int(seed%32))
		if !complete || !json.Valid(text) || !utf8.Valid(text) {
			t.Errorf("wrote %q", text)
		}
	})
}
