package answer

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/schema"
)

// A callParser turns calls into parts, however their text is cut into pieces.
// It need not check the text, which a matcher has admitted.
type callParser interface {
	parse(piece string) []Part
}

func newParser(syntax schema.CallSyntax, calls *schema.Calls) callParser {
	if syntax == schema.TaggedXML {
		return &xmlParser{calls: calls}
	}
	return &jsonParser{bare: syntax == schema.BareJSON}
}

// endOfCall has the brace that the parsers keep back, so that the arguments of a cut call are never valid JSON.
var endOfCall = []Part{{Arguments, "}"}, {CallEnd, ""}}

// A jsonParser reads objects that have a name and then one object, the arguments. It skips what is between them.
type jsonParser struct {
	bare bool // no tag or comma follows a call

	depth             int // of objects: 1 in a call, and more in its arguments
	inString, escaped bool
	key, text         string // the call's last string, and the one that is being read
	closing           bool   // the call's object has ended
}

func (p *jsonParser) parse(piece string) (parts []Part) {
	var arguments []byte
	flush := func() {
		if len(arguments) > 0 {
			parts = append(parts, Part{Arguments, string(arguments)})
			arguments = nil
		}
	}
	for i := range len(piece) {
		b := piece[i]
		wasInString := p.inString
		p.scan(b)
		switch {
		case p.depth > 1:
			arguments = append(arguments, b)
		case p.depth == 1 && wasInString && p.inString:
			p.text += piece[i : i+1]
		case p.depth == 1 && wasInString:
			if p.key == "name" {
				parts = append(parts, Part{CallName, p.text})
				p.text = "" // a tool may be called name
			}
			p.key = p.text
			p.text = ""
		case p.closing && (p.bare || b == '>' || b == ','):
			p.closing = false
			flush()
			parts = append(parts, endOfCall...)
		}
	}
	flush()
	return parts
}

func (p *jsonParser) scan(b byte) {
	switch {
	case p.escaped:
		p.escaped = false
	case p.inString:
		p.escaped = b == '\\'
		p.inString = b != '"'
	case b == '"':
		p.inString = true
	case b == '{':
		p.depth++
	case b == '}':
		p.depth--
		p.closing = p.depth == 0
	}
}

// An xmlParser reads <function=NAME> and the <parameter=KEY> blocks after it, and writes those as JSON.
type xmlParser struct {
	calls   *schema.Calls
	pending string
	parts   []Part

	tool, key string
	members   int
	inValue   bool
	started   bool // the line break before the value is gone
	streaming bool // the value is surely a string, so it need not be whole to be written
}

func (p *xmlParser) parse(piece string) []Part {
	p.pending += piece
	p.parts = nil
	for more := true; more; {
		if p.inValue {
			more = p.readValue()
		} else {
			more = p.readTag()
		}
	}
	return p.parts
}

func (p *xmlParser) write(text string) {
	if text != "" {
		p.parts = append(p.parts, Part{Arguments, text})
	}
}

// readTag reports whether there was a whole one.
func (p *xmlParser) readTag() bool {
	tag, rest, found := strings.Cut(p.pending, ">")
	if !found {
		return false
	}
	p.pending = rest
	switch kind, name, _ := strings.Cut(strings.TrimLeft(tag, " \t\r\n"), "="); kind {
	case "<function":
		p.tool = name
		p.members = 0
		p.parts = append(p.parts, Part{CallName, name})
		p.write("{")
	case "<parameter":
		p.startValue(name)
	case "</tool_call":
		p.parts = append(p.parts, endOfCall...)
	}
	return true
}

func (p *xmlParser) startValue(key string) {
	p.key = key
	p.inValue = true
	p.started = false
	p.streaming = p.calls.IsText(p.tool, key)
	start := `"` + escape(key) + `": `
	if p.members > 0 {
		start = ", " + start
	}
	if p.streaming {
		start += `"`
	}
	p.members++
	p.write(start)
}

// readValue reports whether it came to the value's end.
func (p *xmlParser) readValue() bool {
	const end = "\n</parameter>"
	switch {
	case p.started, strings.HasPrefix(p.pending, end): // an empty string may have no line of its own
	case strings.HasPrefix(end, p.pending):
		return false
	default:
		p.pending = strings.TrimPrefix(p.pending, "\n")
		p.started = true
	}
	value, rest, whole := strings.Cut(p.pending, end)
	switch {
	case whole && p.streaming:
		p.write(escape(value) + `"`)
	case whole:
		p.write(p.calls.JSON(p.tool, p.key, value))
	case p.streaming:
		sure := len(value) - overlap(value, end)
		p.write(escape(value[:sure]))
		rest = value[sure:]
	default:
		rest = value
	}
	p.pending = rest
	p.inValue = !whole
	return whole
}

// escape returns text as it stands between the quotes of a JSON string.
func escape(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	return string(quoted.Bytes()[1 : quoted.Len()-len("\"\n")])
}
