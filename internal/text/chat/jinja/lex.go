package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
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
	rawStart = regexp.MustCompile(`^\s*raw\s*(-?%\})`)
	rawEnd   = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	// The groups are in the order of the kinds, from stringToken on.
	tagToken = regexp.MustCompile(`(?s)^(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?)|([A-Za-z_]\w*)|([=!<>]=|//|\*\*|[-+*/%~<>=|.,:()\[\]{}]))`)
)

type lexer struct {
	source, rest string
	tokens       []token
}

// lex applies trim_blocks and lstrip_blocks, and drops comments and the last newline.
func lex(source string) []token {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	l := lexer{source: source, rest: source}
	for {
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			return append(l.tokens, token{dataToken, l.rest}, token{kind: endToken})
		}
		open := l.data(at[0], at[1])
		var end string
		switch raw := rawStart.FindStringSubmatch(l.rest); {
		case open[1] == '#':
			end = l.comment()
		case open[1] == '%' && raw != nil:
			l.rest = l.rest[len(raw[0]):]
			end = l.raw(raw[1])
		default:
			end = l.tag(open[:2])
		}
		if end[0] == '-' {
			l.rest = strings.TrimLeftFunc(l.rest, isSpace)
		} else if end[0] != '+' && open[1] != '{' {
			l.rest = strings.TrimPrefix(l.rest, "\n")
		}
	}
}

// data reads the text before the opening delimiter at rest[from:to], and returns that delimiter, with any sign.
func (l *lexer) data(from, to int) (open string) {
	data, open := l.rest[:from], l.rest[from:to]
	before := l.source[:len(l.source)-len(l.rest)]
	switch line := strings.LastIndexByte(data, '\n') + 1; {
	case strings.HasSuffix(open, "-"):
		data = strings.TrimRightFunc(data, isSpace)
	case open != "{%" && open != "{#":
	case (line > 0 || before == "" || strings.HasSuffix(before, "\n")) && strings.TrimFunc(data[line:], isSpace) == "":
		data = data[:line]
	}
	l.tokens, l.rest = append(l.tokens, token{dataToken, data}), l.rest[to:]
	return open
}

// raw reads a raw block whose opening tag ended in startEnd, and returns the closing delimiter of its last tag.
func (l *lexer) raw(startEnd string) string {
	if startEnd[0] == '-' {
		l.rest = strings.TrimLeftFunc(l.rest, isSpace)
	}
	at := rawEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		endsInside("a raw block")
	}
	end, after := l.rest[at[4]:at[5]], l.rest[at[5]:]
	l.data(at[2], at[3])
	l.rest = after
	return end
}

// comment skips a comment and returns its closing delimiter, with any sign.
func (l *lexer) comment() string {
	body, rest, ok := strings.Cut(l.rest, "#}")
	if !ok {
		endsInside("a comment")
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
		switch {
		case groups != nil:
		case l.rest == "" || l.rest == "!":
			endsInside("a tag")
		case l.rest[0] == '"' || l.rest[0] == '\'':
			endsInside("a string")
		default:
			fail("found %.20q in a tag", l.rest)
		}
		t := token{stringToken + tokenKind(slices.Index(groups[1:], groups[0])), groups[0]}
		l.rest = l.rest[len(t.text):]
		switch {
		case t.kind == stringToken:
			t.text = unescape(t.text[1 : len(t.text)-1])
		case t.kind == nameToken && len(t.text) > maxNameBytes:
			fail("the name %.20q is over the limit of %d bytes", t.text, maxNameBytes)
		case t.text == "{":
			braces++
		case t.text == "}":
			braces--
		}
		l.tokens = append(l.tokens, t)
	}
}

// unescape follows Python, where a backslash that starts no escape stays.
func unescape(s string) string {
	var out strings.Builder
	for {
		plain, rest, found := strings.Cut(s, `\`)
		if out.WriteString(plain); !found {
			return out.String()
		}
		switch letter := rest[0]; {
		case letter == '\n':
			s = rest[1:]
		case letter == '\'' || letter == '"':
			out.WriteByte(letter)
			s = rest[1:]
		case letter < utf8.RuneSelf && strings.IndexByte(`\abfnrtvxuUN01234567`, letter) < 0:
			out.WriteByte('\\')
			s = rest
		default:
			r, _, tail, err := strconv.UnquoteChar(s[len(plain):], 0)
			if err != nil {
				unsupported("the escape", `\`+rest[:charSize(rest)])
			}
			out.WriteRune(r)
			s = tail
		}
	}
}
