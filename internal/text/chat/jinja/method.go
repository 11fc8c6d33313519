package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// These are all of Python's methods, so that one that is not implemented is refused rather than undefined. Those that
// change their object are undefined in transformers' sandbox.
var (
	textMethods = strings.Fields(`capitalize casefold center count encode endswith expandtabs find format format_map index
		isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust
		lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split
		splitlines startswith strip swapcase title translate upper zfill`)
	listMethods = []string{"copy", "count", "index"}
	dictMethods = []string{"copy", "fromkeys", "get", "items", "keys", "values"}
)

// methodOf returns a method bound to its object, or nil.
func methodOf(object Value, name string) *function {
	var do func(c *call) Value
	switch o := object.(type) {
	case Text:
		if _, ok := slices.BinarySearch(textMethods, name); ok {
			do = func(c *call) Value { return c.textMethod(o) }
		}
	case List, tuple:
		if slices.Contains(listMethods, name) {
			do = func(*call) Value { return unsupported("the method", name) }
		}
	case *Dict:
		if slices.Contains(dictMethods, name) {
			do = func(c *call) Value { return c.dictMethod(o) }
		}
	}
	if do == nil {
		return nil
	}
	return &function{func(c *call) Value {
		c.name = name
		return do(c)
	}}
}

func (c *call) dictMethod(d *Dict) Value {
	if c.name == "get" {
		args := c.bind("key", "default=")
		if v, ok := c.get(d, args[0]); ok {
			return v
		}
		return args[1]
	}
	switch c.bind(); c.name {
	case "items":
		return view(c.pairs(d))
	case "keys":
		return view(d.keys)
	case "values":
		return view(d.values)
	case "copy":
		return d // nothing can change either
	}
	return unsupported("the method", c.name)
}

func (c *call) textMethod(t Text) Value {
	switch c.name {
	case "strip", "lstrip", "rstrip":
		return c.strip(t, c.bind("chars=")[0])
	case "startswith", "endswith":
		options, isTuple := c.bind("affix")[0].(tuple)
		if !isTuple {
			options = tuple(c.bind("affix"))
		}
		return slices.ContainsFunc(options, func(affix Value) bool { return c.hasAffix(t, affix, c.name == "startswith") })
	case "removeprefix":
		if prefix := c.bind("prefix")[0]; c.hasAffix(t, prefix, true) {
			return t.slice(len(as[Text](prefix).s), len(t.s))
		}
		return t
	case "removesuffix":
		if suffix := c.bind("suffix")[0]; c.hasAffix(t, suffix, false) {
			return t.slice(0, len(t.s)-len(as[Text](suffix).s))
		}
		return t
	case "split", "rsplit":
		args := c.bind("sep=", "maxsplit=")
		return c.splitMethod(t, args[0], toInt(or(args[1], -1)))
	case "splitlines":
		c.bind()
		return c.lines(t)
	case "replace":
		args := c.bind("old", "new", "count=")
		return c.join(c.split(t, as[Text](args[0]).s, toInt(or(args[2], -1))), as[Text](args[1]))
	case "find":
		if at := c.index(t.s, as[Text](c.bind("sub")[0]).s); at >= 0 {
			return c.length(t.slice(0, at))
		}
		return -1
	case "count":
		return len(c.split(t, as[Text](c.bind("sub")[0]).s, -1)) - 1
	case "join":
		return c.join(c.items(c.bind("iterable")[0]), t)
	case "format":
		return c.format(t)
	case "lower", "upper", "capitalize", "title":
		c.bind()
		return c.recase(t, c.name)
	}
	return unsupported("the method", c.name)
}

func (r *run) hasAffix(t Text, affix Value, atStart bool) bool {
	s := as[Text](affix).s
	r.charge(stepWork + len(s))
	return atStart && strings.HasPrefix(t.s, s) || !atStart && strings.HasSuffix(t.s, s)
}

func (c *call) strip(t Text, chars Value) Text {
	cut := func(char rune) bool {
		if c.charge(1); chars == nil {
			return isSpace(char)
		}
		return c.index(as[Text](chars).s, string(char)) >= 0
	}
	if c.name != "rstrip" {
		t = t.slice(len(t.s)-len(strings.TrimLeftFunc(t.s, cut)), len(t.s))
	}
	if c.name != "lstrip" {
		t = t.slice(0, len(strings.TrimRightFunc(t.s, cut)))
	}
	return t
}

func (c *call) splitMethod(t Text, separator Value, most int) List {
	if c.name == "rsplit" && most >= 0 {
		// Reversing everything makes it a split from the left.
		reversed := func(v Value) Value { return c.slice(v, nil, nil, -1) }
		if c.name = "split"; separator != nil {
			separator = reversed(separator)
		}
		parts := c.splitMethod(as[Text](reversed(t)), separator, most)
		for i, part := range parts {
			parts[i] = reversed(part)
		}
		slices.Reverse(parts)
		return parts
	}
	if separator != nil {
		return c.split(t, as[Text](separator).s, most)
	}
	var words List
	for c.charge(len(t.s)); ; {
		t = t.slice(len(t.s)-len(strings.TrimLeftFunc(t.s, isSpace)), len(t.s))
		end := strings.IndexFunc(t.s, isSpace)
		if t.s == "" {
			return words
		} else if end < 0 || len(words) == most {
			return append(words, t)
		}
		c.charge(itemWork)
		words, t = append(words, t.slice(0, end)), t.slice(end, len(t.s))
	}
}

// split cuts at each separator, or at the first few if most is not negative.
func (r *run) split(t Text, separator string, most int) (parts List) {
	if separator == "" {
		fail("an empty separator is not supported")
	}
	for {
		r.charge(itemWork)
		at := r.index(t.s, separator)
		if at < 0 || len(parts) == most {
			return append(parts, t)
		}
		parts, t = append(parts, t.slice(0, at)), t.slice(at+len(separator), len(t.s))
	}
}

func (r *run) lines(t Text) (lines List) {
	for r.charge(len(t.s)); t.s != ""; {
		r.charge(itemWork)
		end := strings.IndexAny(t.s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, t)
		}
		next := end + charSize(t.s[end:])
		if strings.HasPrefix(t.s[end:], "\r\n") {
			next++
		}
		lines, t = append(lines, t.slice(0, end)), t.slice(next, len(t.s))
	}
	return lines
}

// format fills fields that are empty, a number or a name.
func (c *call) format(t Text) Text {
	out := c.builder()
	for next := 0; ; {
		at := strings.IndexAny(t.s, "{}")
		if at < 0 {
			out.add(t)
			return out.text()
		}
		if rest := t.s[at+1:]; strings.HasPrefix(rest, t.s[at:at+1]) {
			out.add(t.slice(0, at+1))
			t = t.slice(at+2, len(t.s))
			continue
		}
		field, _, closed := strings.Cut(t.s[at+1:], "}")
		v, found := c.get(c.keywords, Literal(field))
		place, err := strconv.Atoi(field)
		if field == "" {
			place, err, next = next, nil, next+1
		}
		if err == nil && place >= 0 && place < len(c.args) {
			v, found = c.args[place], true
		}
		if !found || !closed || t.s[at] == '}' {
			unsupported("the format", t.s[at:])
		}
		out.add(t.slice(0, at))
		out.add(c.toText(v))
		t = t.slice(at+len(field)+2, len(t.s))
	}
}
