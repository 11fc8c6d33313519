package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type tokenKind int

const (
	endToken    tokenKind = iota
	dataToken             // text between tags
	stringToken           // with its escapes resolved
	numberToken
	nameToken
	symbolToken // an operator or a tag's delimiter
)

type token struct {
	kind tokenKind
	text string
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	tagEnd   = regexp.MustCompile(`^(-?\}\}|[-+]?%\})`)
	// The groups are in the order of the kinds, from stringToken on.
	tagToken = regexp.MustCompile(`(?s)^(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(\d+)|([A-Za-z_]\w*)|([=!<>]=|//|[-+*/%~<>=|.,:()\[\]{}]))`)
)

type lexer struct {
	rest   string
	tokens []token
}

// lex applies trim_blocks and lstrip_blocks, and drops comments and the last newline.
func lex(source string) []token {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	l := lexer{rest: source}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			return append(l.tokens, token{dataToken, l.rest}, token{kind: endToken})
		}
		data, open := l.rest[:at[0]], l.rest[at[0]:at[1]]
		before := source[:len(source)-len(l.rest)]
		switch line := strings.LastIndexByte(data, '\n') + 1; {
		case strings.HasSuffix(open, "-"):
			data = strings.TrimRightFunc(data, isSpace)
		case open != "{%" && open != "{#":
		case (line > 0 || before == "" || strings.HasSuffix(before, "\n")) && strings.TrimFunc(data[line:], isSpace) == "":
			data = data[:line]
		}
		l.tokens = append(l.tokens, token{dataToken, data})
		l.rest = l.rest[at[1]:]

		var end string
		if open[1] == '#' {
			end = l.comment()
		} else {
			end = l.tag(open[:2])
		}
		if end[0] == '-' {
			l.rest = strings.TrimLeftFunc(l.rest, isSpace)
		} else if end[0] != '+' && open[1] != '{' {
			l.rest = strings.TrimPrefix(l.rest, "\n")
		}
	}
}

// comment skips a comment and returns its closing delimiter, with any sign.
func (l *lexer) comment() string {
	body, rest, ok := strings.Cut(l.rest, "#}")
	if !ok {
		fail("a comment is not closed")
	}
	l.rest = rest
	if strings.HasSuffix(body, "-") || strings.HasSuffix(body, "+") {
		return body[len(body)-1:] + "#}"
	}
	return "#}"
}

// tag reads the tokens of a tag and returns its closing delimiter, with any sign.
func (l *lexer) tag(open string) string {
	l.tokens = append(l.tokens, token{symbolToken, open})
	for braces := 0; ; {
		l.rest = strings.TrimLeftFunc(l.rest, isSpace)
		if end := tagEnd.FindString(l.rest[:min(3, len(l.rest))]); end != "" && braces == 0 {
			l.rest = l.rest[len(end):]
			l.tokens = append(l.tokens, token{symbolToken, end[len(end)-2:]})
			return end
		}
		groups := tagToken.FindStringSubmatch(l.rest)
		if groups == nil {
			fail("a tag is not closed at %.20q", l.rest)
		}
		t := token{stringToken + tokenKind(slices.Index(groups[1:], groups[0])), groups[0]}
		l.rest = l.rest[len(t.text):]
		switch {
		case t.kind == stringToken:
			t.text = unescape(t.text[1 : len(t.text)-1])
		case t.text == "{":
			braces++
		case t.text == "}":
			braces--
		}
		l.tokens = append(l.tokens, t)
	}
}

func unescape(s string) string {
	var out strings.Builder
	for s != "" {
		if strings.HasPrefix(s, `\'`) || strings.HasPrefix(s, `\"`) {
			s = s[1:]
		}
		r, _, rest, err := strconv.UnquoteChar(s, 0)
		if err != nil {
			unsupported("the escape", s[:min(2, len(s))])
		}
		out.WriteRune(r)
		s = rest
	}
	return out.String()
}
