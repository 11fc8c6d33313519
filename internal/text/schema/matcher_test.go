package schema

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// Mask takes plain tokens as ready sets, and borrows from states without bounds. Here each token is tried alone instead.
func TestMasksAgreeWithTryingEachToken(t *testing.T) {
	texts := testVocabulary().texts
	for length := range longestPlain + 3 {
		texts = append(texts, []byte(strings.Repeat("a", length)), []byte(strings.Repeat("é", length)), []byte(strings.Repeat("1", length)+`"`))
	}
	texts = append(texts, []byte("\u2028"), []byte("a\xc3"), []byte("a<"), []byte(strings.Repeat("1,", 18)), []byte("/parameter>a"), []byte("\uFFFD"))
	v := vocabularyOf(texts)
	grammars := []grammar{testkit.Must(CompileCalls(TaggedXML, testTools)), testkit.Must(CompileCalls(TaggedJSON, testTools))}
	for _, schema := range []string{
		`{"type": "string"}`, `{"minLength": 30, "maxLength": 40}`, `{"pattern": "^.{0,5}$"}`, `{"pattern": "^..[^é]*$"}`, `{"pattern": "aé", "maxLength": 28}`,
		`{"pattern": "^a*é{9}$", "maxLength": 60}`, `{"items": {"const": 1}, "maxItems": 20}`,
		`{"anyOf": [{"maxLength": 3}, {"pattern": "^a*$"}]}`, `{"properties": {"é": {}}, "additionalProperties": true}`,
	} {
		grammars = append(grammars, testkit.Must(Compile([]byte(schema))))
	}
	rng := rand.New(rand.NewPCG(6, 6))
	for i := range 4 * len(grammars) {
		m := grammars[i%len(grammars)].Start(v)
		for step := 0; step < 120 && !m.Done(); step++ {
			var want []int
			for id, text := range v.texts {
				if text != nil && m.Admits(text) {
					want = append(want, id)
				}
			}
			if got := allowed(m, math.MaxInt); !slices.Equal(got, want) {
				t.Fatalf("grammar %d at step %d allows %v, want %v", i%len(grammars), step, got, want)
			}
			m.Accept(want[rng.IntN(len(want))])
		}
	}
}

func TestPressedTellsWhenTheLimitNarrowsTheChoice(t *testing.T) {
	m := testkit.Must(Compile([]byte(`{"properties": {"age": {"type": "integer", "minimum": 0, "maximum": 99}}, "required": ["age"]}`))).Start(testVocabulary())
	m.AcceptText([]byte(`{"age":4`))
	for left, want := range map[int]bool{1: true, 2: false, math.MaxInt: false} {
		if m.Pressed(left) != want || slices.Contains(allowed(m, left), '2') == want {
			t.Errorf("with %d tokens left: pressed is %t, and %v are allowed", left, m.Pressed(left), allowed(m, left))
		}
	}
}

func TestAcceptText(t *testing.T) {
	m := testkit.Must(Compile([]byte(`{"const": "ab"}`))).Start(testVocabulary())
	if m.Admits([]byte(`"b`)) || !m.Admits([]byte(`"ab"`)) || !m.AcceptText([]byte(`"a`)) {
		t.Error("Admits is wrong, or has moved the matcher")
	}
	if m.AcceptText([]byte("a")) || !m.Done() || m.Complete() {
		t.Error("a wrong byte did not end the text")
	}
}

// The text that a seed gives depends on every mask along the way. The sums were recorded with the release 700bced.
func TestMasksAreThoseOfEarlierReleases(t *testing.T) {
	v := testVocabulary()
	for schema, want := range map[string]uint32{
		`{"type": "object"}`: 1633179679,
		`{"properties": {"name": {"minLength": 2, "maxLength": 30}, "n": {"type": "integer", "format": "int64"}}, "required": ["n"]}`: 942971534,
		`{"prefixItems": [{"format": "date-time"}, {"format": "uuid"}], "items": {"minimum": -1.5, "maximum": 7}, "minItems": 1}`:     176639199,
		`{"properties": {"a": {"enum": [1, "b"]}}, "additionalProperties": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}}`:             581601821,
	} {
		s := testkit.Must(Compile([]byte(schema)))
		sum := crc32.NewIEEE()
		rng := rand.New(rand.NewPCG(7, 7))
		for limit := 1; limit < 100; limit += 3 {
			text, _ := generate(s, v, rng, limit)
			sum.Write(text)
		}
		if sum.Sum32() != want {
			t.Errorf("%s: the sum is %d", schema, sum.Sum32())
		}
	}
}

// The long token leaves only the branch that takes many more to finish.
func TestATokenThatPassesABoundMustStillFit(t *testing.T) {
	texts := testVocabulary().texts
	texts = append(texts, []byte(strings.Repeat("a", 21)))
	m := testkit.Must(Compile([]byte(`{"anyOf": [{"maxLength": 20}, {"minLength": 900}]}`))).Start(vocabularyOf(texts))
	m.Accept('"')
	long := len(texts) - 1
	if !slices.Contains(allowed(m, 1000), long) || slices.Contains(allowed(m, 20), long) {
		t.Error("the limit does not decide whether the token is allowed")
	}
}
