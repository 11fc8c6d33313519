package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// toText is Python's str.
func (r *run) toText(v Value) Text {
	switch v := v.(type) {
	case Text:
		return v
	case undefined:
		return Text{}
	}
	p := printer{builder: r.builder(), comma: ", ", colon: ": "}
	p.print(v, 0)
	return p.text()
}

// A printer writes a value as Python's repr does, or as its json.dumps does.
type printer struct {
	*builder
	comma, colon string

	json, ascii, sortKeys bool
	indent                *string // for each level, if items go on lines of their own
}

func (p *printer) choose(python, json string) {
	if p.json {
		python = json
	}
	p.addLiteral(python)
}

func (p *printer) print(v Value, level int) {
	p.enter()
	defer p.leave()
	p.charge(itemWork)
	switch v := v.(type) {
	case nil:
		p.choose("None", "null")
	case bool:
		p.choose([]string{"False", "True"}[toInt(v)], strconv.FormatBool(v))
	case int:
		p.addLiteral(strconv.Itoa(v))
	case float64:
		p.addLiteral(formatFloat(v))
	case numeral:
		p.addLiteral(string(v))
	case Text:
		p.quote(v)
	case List:
		p.container("[", "]", v, level, p.print)
	case tuple:
		switch {
		case p.json:
			p.print(List(v), level)
		case len(v) == 1:
			p.container("(", ",)", List(v), level, p.print)
		default:
			p.container("(", ")", List(v), level, p.print)
		}
	case *Dict:
		pairs := p.pairs(v)
		if p.sortKeys {
			slices.SortFunc(pairs, p.order)
		}
		p.container("{", "}", pairs, level, p.member)
	default:
		fail("writing %s is not supported", kind(v))
	}
}

func (p *printer) member(pair Value, level int) {
	key, v := as[tuple](pair)[0], as[tuple](pair)[1]
	if p.json && !is[Text](key) {
		p.addLiteral(`"`)
		p.print(key, level)
		p.addLiteral(`"`)
	} else {
		p.print(key, level)
	}
	p.addLiteral(p.colon)
	p.print(v, level)
}

func (p *printer) container(open, shut string, items List, level int, printItem func(Value, int)) {
	newline := func(level int) {
		if p.indent != nil && len(items) > 0 {
			p.addLiteral("\n")
			for range level {
				p.addLiteral(*p.indent)
			}
		}
	}
	p.addLiteral(open)
	for i, item := range items {
		if i > 0 {
			p.addLiteral(p.comma)
		}
		newline(level + 1)
		printItem(item, level+1)
	}
	newline(level)
	p.addLiteral(shut)
}

func formatFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	digits := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits
}

func (p *printer) quote(t Text) {
	quote := '"'
	if !p.json && (!strings.Contains(t.s, "'") || strings.Contains(t.s, `"`)) {
		quote = '\''
	}
	p.addLiteral(string(quote))
	p.addMapped(t, func(_ int, char rune) string {
		switch short := strings.IndexRune("\n\r\t\b\f", char); {
		case char == quote || char == '\\':
			return `\` + string(char)
		case short >= 0 && (short < 3 || p.json):
			return `\` + "nrtbf"[short:short+1]
		case p.json && char >= ' ' && (!p.ascii || char < unicode.MaxASCII), !p.json && unicode.IsPrint(char):
			return ""
		}
		p.charge(itemWork)
		return p.escape(char)
	})
	p.addLiteral(string(quote))
}

func (p *printer) escape(char rune) string {
	switch {
	case char < 0x100 && !p.json:
		return fmt.Sprintf(`\x%02x`, char)
	case char < 0x10000:
		return fmt.Sprintf(`\u%04x`, char)
	case p.json:
		high, low := utf16.EncodeRune(char)
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\U%08x`, char)
}

// toJSON is the filter that transformers puts in place of Jinja's, which would escape HTML.
func (c *call) toJSON(v Value) Text {
	args := c.bind("ensure_ascii=", "indent=", "separators=", "sort_keys=")
	p := printer{builder: c.builder(), comma: ", ", colon: ": ", json: true, ascii: truth(args[0]), sortKeys: truth(args[3])}
	if args[1] != nil {
		indent := c.indentation(args[1]).s
		p.indent, p.comma = &indent, ","
	}
	if args[2] != nil {
		separators := c.unpack(args[2], 2)
		p.comma, p.colon = as[Text](separators[0]).s, as[Text](separators[1]).s
	}
	p.print(v, 0)
	return p.text()
}

// indentation is given as a string, or as a count of spaces.
func (r *run) indentation(v Value) Text {
	if is[Text](v) {
		return as[Text](v)
	}
	return as[Text](r.repeat(Literal(" "), toInt(v)))
}
