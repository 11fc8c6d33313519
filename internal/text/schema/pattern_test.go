package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func patternSchema(pattern string) []byte { return []byte(`{"pattern": ` + quote(pattern) + `}`) }

// The first text of each is valid in ECMA-262, Python and Rust, if they know the syntax. The others are not in one of them.
var patterns = map[string][]string{
	`b+`:                     {"abba", "", "a"},
	`^a|b$`:                  {"cb", "ca", "b\n"},
	`^\d\D$`:                 {"1é", "٣a", "1٣"},
	`^\w\W$`:                 {"_—", "é-", "aé"},
	`^[^\W\d]$`:              {"a", "1", "é"},
	`^\s\S$`:                 {"\u00a0é", " \u00a0", "\x1ca", " \ufeff"},
	`^[^\s@]+$`:              {`"\/`, "a\u2003", "a@"},
	`^.$`:                    {"😀", "\r", "\u2028", "ab"},
	`^[\w\W][^]$`:            {"é\n", "é"},
	`^[\w-.][+-\d]$`:         {"--", "/1", "a."},
	`^\u00e9\u{1F600}$`:      {"é😀", "e😀"},
	`^[\ud83d\ude00-😎]\Z`:    {"😃", "😏"},
	`^\p{Script=Greek}\P{L}`: {"λ1", "l1", "λλ"},
	`\bis\b`:                 {"it is.", "this"},
	`(?m)^b$`:                {"a\nb\nc", "ab"},
	`(?i)^(?<word>ok)$`:      {"Ok", "o"},
	`^[\b\]\[(?=]{3}$`:       {"\b[=", "b[="},
	`^\(?=\x00$`:             {"(=\x00", "("},
}

func TestPatterns(t *testing.T) {
	v := testVocabulary()
	for pattern, texts := range patterns {
		var quoted []string
		for _, text := range texts {
			quoted = append(quoted, quote(text))
		}
		wantVerdicts(t, testkit.Must(Compile(patternSchema(pattern))), v, pattern, quoted[:1], quoted[1:])
	}
}

func TestEverySpellingOfACharacter(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	borders := []rune{0, ' ', '"', '\\', 0x80, 0x800, 0x1000, 0xD800, 0xE000, 0x10000, 0x10400, 0x40000, unicode.MaxRune}
	pick := func() rune {
		distance := rng.Int32N(1 << rng.IntN(14))
		return min(max(borders[rng.IntN(len(borders))]+distance*(1-2*rng.Int32N(2)), 0), unicode.MaxRune)
	}
	for range 200 {
		g := newTerms()
		s := span{pick(), pick()}
		class := g.inJSON(s)
		for _, r := range []rune{s.low - 1, s.low, s.high, s.high + 1, pick(), pick(), pick(), pick()} {
			if !utf8.ValidRune(r) {
				continue
			}
			escaped := ""
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped += fmt.Sprintf([]string{`\u%04x`, `\u%04X`}[rng.IntN(2)], unit)
			}
			quoted := quote(string(r))
			for _, text := range []string{escaped, quoted[1 : len(quoted)-1]} {
				if g.matches(class, text) != s.has(r) {
					t.Fatalf("%q in %x", text, s)
				}
			}
		}
	}
}

// writeString plays a random model under a schema for strings.
func writeString(t *testing.T, s *Schema, rng *rand.Rand) (text string) {
	written, complete := generate(s, testVocabulary(), rng, int(s.root.shortest)+rng.IntN(60))
	if !complete {
		t.Fatalf("wrote %q", written)
	}
	testkit.Check(t, json.Unmarshal(written, &text))
	return text
}

func TestFormatsSuitTheStandardLibrary(t *testing.T) {
	isAddress := func(text string) error { _, err := netip.ParseAddr(text); return err }
	isURL := func(text string) error { _, err := url.Parse(text); return err }
	isMail := func(text string) error { _, err := mail.ParseAddress(text); return err }
	isBase64 := func(text string) error { return json.Unmarshal([]byte(quote(text)), new([]byte)) }
	rng := rand.New(rand.NewPCG(5, 5))
	for _, c := range []struct {
		format string
		check  func(string) error
	}{{"ip", isAddress}, {"ipv4", isAddress}, {"uri", isURL}, {"uri-reference", isURL}, {"email", isMail}, {"byte", isBase64}} {
		s := testkit.Must(Compile(fmt.Appendf(nil, `{"format": %q, "minLength": 9, "maxLength": 30}`, c.format)))
		for range 20 {
			text := writeString(t, s, rng)
			if err := c.check(text); err != nil || len(text) < 9 || len(text) > 30 {
				t.Errorf("%s: %q: %v", c.format, text, err)
			}
		}
	}
}

func TestPatternRefusals(t *testing.T) {
	for pattern, want := range map[string]string{
		`^(?=a)`:                                "look-around, here (?=,",
		`a(?<!b)`:                               "look-around, here (?<!,",
		`(a)\1`:                                 "backreference",
		`[[:alpha:]]`:                           "POSIX",
		`\u12`:                                  "four hexadecimal digits",
		`(`:                                     "missing closing )",
		`a{1001}`:                               "repeat count",
		`a^`:                                    "no value",
		`a.{30}$`:                               "too complex",
		`(?:\pL|\pN|a.){900}`:                   "too complex",
		strings.Repeat(`a{999}`, 99):            "too complex",
		strings.Repeat(`\pL`, 2000):             "too complex",
		strings.Repeat(`(?i)[B-\u{1E942}]`, 99): "too complex",
		strings.Repeat("a", maxPatternBytes+1):  "over the limit",
	} {
		_, err := Compile(patternSchema(pattern))
		testkit.WantError(t, err, want)
	}
}

// The automaton must agree with package regexp, and what a random model writes must match within the lengths.
func FuzzPattern(f *testing.F) {
	for pattern, texts := range patterns {
		for _, text := range texts {
			f.Add(pattern, text, uint8(len(text)), uint8(9))
		}
	}
	f.Fuzz(func(t *testing.T, pattern, text string, least, more uint8) {
		if !utf8.ValidString(pattern) {
			return
		}
		length := size{int32(least % 16), int32(least%16) + int32(more)}
		s, err := Compile(fmt.Appendf(nil, `{"pattern": %s, "minLength": %d, "maxLength": %d}`, quote(pattern), length.least, length.most))
		if err != nil {
			return
		}
		reference := regexp.MustCompile(testkit.Must(translate(pattern, narrowest)))
		isValid := func(text string) bool {
			count := int32(utf8.RuneCountInString(text))
			return reference.MatchString(text) && count >= length.least && count <= length.most
		}
		if s.Start(nil).matches(s.root, quote(text)) != isValid(text) {
			t.Errorf("%q should give %t", text, isValid(text))
		}
		if written := writeString(t, s, rand.New(rand.NewPCG(uint64(more), 0))); !isValid(written) {
			t.Errorf("wrote %q", written)
		}
	})
}
