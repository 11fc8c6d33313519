package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// A reading settles what the dialects of patterns disagree on. JSON Schema names ECMA-262's, where \w and \d are ASCII,
// but pydantic and Python's validators take them from all of Unicode, and each has its own \s and dot.
type reading uint8

const (
	narrowest reading = iota // what all of them match, and so what may be written
	widest                   // what any of them matches
)

func (r reading) opposite() reading { return 1 - r }

// shorthands gives, by reading, what stands for an escape between brackets.
var shorthands = map[byte][2]string{
	'd': {`\d`, `\p{Nd}`},
	'D': {`\P{Nd}`, `\D`},
	'w': {`\w`, `\pL\pN\pM\p{Pc}`},
	'W': {`\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}\p{Sm}\p{Sc}\p{Sk}\pZ\p{Cc}`, `\W`},
	's': {`\t-\r\pZ`, `\t-\r\x1c-\x1f\x85\x{feff}\pZ`},
	'S': {`\x00-\x08\x0e-\x1b!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`, `\S`},
}

const anyCharacter = `(?s:.)`

var (
	dots                = [2]string{`[^\n\r\x{2028}\x{2029}]`, anyCharacter}
	anyCharacterIdioms  = []string{`[\s\S]`, `[\S\s]`, `[\w\W]`, `[\W\w]`, `[\d\D]`, `[\D\d]`}
	lookArounds         = []string{"(?=", "(?!", "(?<=", "(?<!"}
	unicodePropertyKeys = []string{"{Script=", "{sc=", "{General_Category=", "{gc="}
)

// A translator rewrites a pattern in the syntax of package regexp.
type translator struct {
	rest    string
	out     strings.Builder
	reading reading
}

func translate(pattern string, r reading) (string, error) {
	t := translator{rest: pattern, reading: r}
	for t.rest != "" {
		var err error
		switch before := t.rest; {
		case t.skip(lookArounds...):
			err = fmt.Errorf("look-around, here %s, is not supported", strings.TrimSuffix(before, t.rest))
		case t.skip(anyCharacterIdioms...), !strings.HasPrefix(t.rest, "[^]]") && t.skip("[^]"):
			t.out.WriteString(anyCharacter)
		case t.skip("."):
			t.out.WriteString(dots[r])
		case t.skip("["):
			err = t.class()
		case startsWithShorthand(t.rest):
			t.out.WriteString("[" + t.shorthand(r) + "]")
		case t.skip(`\Z`):
			t.out.WriteString(`\z`)
		default:
			err = t.character()
		}
		if err != nil {
			return "", err
		}
	}
	return t.out.String(), nil
}

// skip moves past the first of some prefixes that is there.
func (t *translator) skip(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if rest, ok := strings.CutPrefix(t.rest, prefix); ok {
			t.rest = rest
			return true
		}
	}
	return false
}

func (t *translator) copy(bytes int) {
	bytes = min(bytes, len(t.rest))
	t.out.WriteString(t.rest[:bytes])
	t.rest = t.rest[bytes:]
}

func startsWithShorthand(text string) bool {
	return len(text) >= 2 && text[0] == '\\' && shorthands[text[1]][narrowest] != ""
}

func (t *translator) shorthand(r reading) string {
	letter := t.rest[1]
	t.rest = t.rest[2:]
	return shorthands[letter][r]
}

// class translates what follows an opening bracket.
func (t *translator) class() error {
	t.out.WriteString("[")
	r := t.reading
	if t.skip("^") {
		t.out.WriteString("^")
		r = r.opposite()
	}
	if t.skip("]") {
		t.out.WriteString(`\]`)
	}
	for t.rest != "" && t.rest[0] != ']' {
		switch {
		case startsWithShorthand(t.rest):
			t.out.WriteString(t.shorthand(r))
			if t.skip("-") { // beside a shorthand, a hyphen is itself
				t.out.WriteString(`\-`)
			}
		case startsWithShorthand(t.rest[1:]) && t.skip("-"):
			t.out.WriteString(`\-`)
		case t.skip(`\b`):
			t.out.WriteString(`\x08`)
		case t.skip("["):
			t.out.WriteString(`\[`)
			if strings.HasPrefix(t.rest, ":") && strings.Contains(t.rest, ":]") {
				return errors.New("a POSIX class such as [:alpha:] is not supported")
			}
		default:
			if err := t.character(); err != nil {
				return err
			}
		}
	}
	t.copy(1)
	return nil
}

// character translates one byte, or one escape.
func (t *translator) character() error {
	if t.rest[0] != '\\' || len(t.rest) == 1 {
		t.copy(1)
		return nil
	}
	switch letter := t.rest[1]; {
	case letter >= '1' && letter <= '9', letter == 'k':
		return errors.New("a backreference is not supported")
	case letter == 'Q':
		return errors.New(`\Q is not supported`)
	case letter == 'u':
		return t.codePoint()
	case letter == 'p', letter == 'P':
		t.copy(2)
		if t.skip(unicodePropertyKeys...) {
			t.out.WriteString("{")
		}
	default:
		t.copy(2)
	}
	return nil
}

// codePoint translates \u{1F600}, \u00E9, or a pair of surrogates.
func (t *translator) codePoint() error {
	if t.skip(`\u{`) {
		t.out.WriteString(`\x{`)
		return nil
	}
	const width = len(`\u0000`)
	r, ok := codeUnit(t.rest)
	if !ok {
		return errors.New(`\u must have four hexadecimal digits`)
	}
	t.rest = t.rest[width:]
	if low, ok := codeUnit(t.rest); ok && utf16.DecodeRune(r, low) != unicode.ReplacementChar {
		r = utf16.DecodeRune(r, low)
		t.rest = t.rest[width:]
	}
	fmt.Fprintf(&t.out, `\x{%x}`, r)
	return nil
}

func codeUnit(text string) (rune, bool) {
	digits, ok := strings.CutPrefix(text, `\u`)
	if !ok || len(digits) < 4 {
		return 0, false
	}
	unit, err := strconv.ParseUint(digits[:4], 16, 16)
	return rune(unit), err == nil
}
