package pattern

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The tokenizer's tests compare real patterns, lookahead included, with Oniguruma.

func noProperties(string) Set { return nil }

func matches(s *Scanner) (bounds [][]int) {
	for start, end := s.Next(); start < end; start, end = s.Next() {
		bounds = append(bounds, []int{start, end})
	}
	return bounds
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		`a*`: "may be empty", `(a?)+b`: "repeating what may be empty", `a|`: "empty alternative", `a+?`: `syntax at "?"`,
		`a++`: `syntax at "+"`, `(?<=a)b`: "syntax", `a(?!bc)`: "in place of )", `(a`: "in place of )", `a)`: "closes nothing",
		`[a`: "class", `[[:alpha:]]`: "class", `[b-a]`: "range", `\b`: "escape", `\p{Han}`: "escape", `a\`: "unfinished",
		`a{2,1}`: "count", `(?i:é)`: "beyond ASCII", `(?i:ss)`: "without case", `((a{999}){999}){999}`: "steps",
		`[ab]*a[ab]{20}`: "states", strings.Repeat("a", maxSourceBytes+1): "bytes",
	} {
		_, err := Compile(source, noProperties)
		testkit.WantError(t, err, want)
	}
}

// Without checkpoints, every attempt here would run to the end of the text: minutes in all.
func TestFailedAttemptsAreNotRepeated(t *testing.T) {
	const n = 1 << 18
	for source, want := range map[string]int{`(aa)*b|a`: n, `a+b`: 0} {
		s := testkit.Must(Compile(source, noProperties)).Scan(strings.Repeat("a", n))
		if got := len(matches(&s)); got != want || len(s.passed) == 0 || len(s.passed) > 2*n/stride {
			t.Errorf("%s: %d matches and %d checkpoints", source, got, len(s.passed))
		}
	}
}

// FuzzAgainstRegexp compares with Go's engine, on the syntax that means the same in both.
func FuzzAgainstRegexp(f *testing.F) {
	f.Add(`(a|ab)(c|bcd)?|[^a-c\n]{2,3}|é.`, "abcd ab\nxé中yz")
	f.Add(`(?i:k|'ll)+|(?:aa)*b|a|\x{4e2d}`, "K\u212a'Ll"+strings.Repeat("a", 99)+"b中"+strings.Repeat("a", 99))
	f.Add(`\s+(?!\S)|\s$|[\-\]]`, "  a \n]")
	differs := regexp.MustCompile(`\\[sS]|\$|\{0\d|,0\d|-.-`)
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := Compile(source, noProperties)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		s := p.Scan(text)
		got := matches(&s)
		if reference, err := regexp.Compile(source); err == nil && !differs.MatchString(source) {
			if want := reference.FindAllStringIndex(text, -1); !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}
