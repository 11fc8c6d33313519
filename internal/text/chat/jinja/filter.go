package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

func (c *call) filter(v Value) Value {
	switch c.name {
	case "default", "d":
		args, given := c.match([]string{"default_value", "boolean"})
		switch {
		case !is[undefined](v) && (truth(v) || !truth(args[1])):
			return v
		case given[0]:
			return args[0]
		}
		return Text{}
	case "tojson":
		return c.toJSON(v)
	case "int", "float":
		args, given := c.match([]string{"default"})
		n, ok := c.toNumber(v)
		switch {
		case !ok && given[0]:
			return args[0]
		case c.name == "int":
			return whole(math.Trunc(n))
		}
		return finite(n)
	case "trim":
		c.name = "strip"
		fallthrough
	case "lower", "upper", "capitalize", "replace":
		return c.textMethod(c.toText(v))
	case "indent":
		return c.indent(as[Text](v))
	case "length", "count", "string", "safe", "escape", "e", "title", "abs", "items", "list", "first", "last", "reverse":
		c.bind()
		return c.plainFilter(v)
	case "join", "sum", "min", "max", "sort", "dictsort", "unique":
		return c.summary(v)
	case "map":
		return c.mapItems(v)
	case "select", "reject", "selectattr", "rejectattr":
		return c.selectItems(v)
	}
	return unsupported("the filter", c.name)
}

// plainFilter applies a filter that has no arguments.
func (c *call) plainFilter(v Value) Value {
	switch c.name {
	case "length", "count":
		return c.length(v)
	case "string":
		return c.toText(v)
	case "safe":
		text := c.toText(v)
		text.markup = true
		return text
	case "escape", "e":
		return c.escapeHTML(c.toText(v))
	case "title":
		return c.title(c.toText(v))
	case "abs":
		if toFloat(v) < 0 {
			return arithmetic("-", 0, v)
		}
		return arithmetic("+", 0, v)
	case "items":
		if is[undefined](v) {
			return new(iterator)
		}
		return &iterator{c.pairs(as[*Dict](v))}
	case "list":
		return c.copyItems(v)
	case "first":
		return c.item(c.items(v), 0)
	case "last":
		return c.item(c.items(v), -1)
	}
	if is[Text](v) {
		return c.slice(v, nil, nil, -1)
	}
	items := c.copyItems(v)
	slices.Reverse(items)
	return &iterator{items}
}

// toNumber reads a number or a string, and gives 0 for anything else that is defined.
func (r *run) toNumber(v Value) (n float64, ok bool) {
	if isNumber(v) || is[undefined](v) {
		return toFloat(v), true
	}
	text, _ := v.(Text)
	r.charge(len(text.s))
	n, err := strconv.ParseFloat(strings.TrimFunc(text.s, isSpace), 64)
	if err != nil || strings.ContainsAny(text.s, "xX") {
		return 0, false
	}
	return n, true
}

// title starts a word after white space, a hyphen or an opening bracket, unlike the method of that name.
func (c *call) title(t Text) Text {
	out := c.builder()
	for t.s != "" {
		end := strings.IndexFunc(t.s, func(char rune) bool { return isSpace(char) || strings.ContainsRune("-({[<", char) })
		if end < 0 {
			end = len(t.s)
		}
		end += charSize(t.s[end:])
		out.add(c.recase(t.slice(0, end), "capitalize"))
		t = t.slice(end, len(t.s))
	}
	return out.text()
}

func (c *call) indent(t Text) Text {
	args := c.bind("width=", "first=", "blank=")
	out, indentation := c.builder(), c.indentation(or(args[0], 4))
	for i, line := range c.lines(c.concat(t, Literal("\n"))) {
		if i > 0 {
			out.addLiteral("\n")
		}
		if i == 0 && truth(args[1]) || i > 0 && (truth(line) || truth(args[2])) {
			out.add(indentation)
		}
		out.add(as[Text](line))
	}
	return out.text()
}

// dig follows a path such as "function.name" or 0. A nil path gives v itself.
func (r *run) dig(v, path Value) Value {
	text, isText := path.(Text)
	if path == nil {
		return v
	} else if !isText {
		return r.item(v, path)
	}
	for _, step := range r.split(text, ".", -1) {
		if index, err := strconv.ParseUint(as[Text](step).s, 10, 31); err == nil {
			step = int(index)
		}
		v = r.item(v, step)
	}
	return v
}

// summary applies a filter that looks at one attribute of every item.
func (c *call) summary(v Value) Value {
	if c.name == "dictsort" {
		args := c.bind("case_sensitive=", "by=", "reverse=")
		return c.sorted(c.pairs(as[*Dict](v)), toInt(c.equal(args[1], Literal("value"))), args[0], args[2])
	}
	items := c.copyItems(v)
	switch c.name {
	case "join":
		args, given := c.match([]string{"d", "attribute"})
		if !given[0] {
			args[0] = Text{}
		}
		for i, item := range items {
			items[i] = c.dig(item, args[1])
		}
		return c.join(items, c.toText(args[0]))
	case "sum":
		args := c.bind("attribute=", "start=")
		sum := or(args[1], 0)
		for _, item := range items {
			sum = c.operate("+", sum, c.dig(item, args[0]))
		}
		return sum
	case "sort":
		args := c.bind("reverse=", "case_sensitive=", "attribute=")
		return c.sorted(items, args[2], args[1], args[0])
	}
	args := c.bind("case_sensitive=", "attribute=")
	if c.name != "unique" {
		return c.item(c.sorted(items, args[1], args[0], c.name == "max"), 0)
	}
	seen := new(Dict)
	for _, item := range items {
		key := c.sortKey(item, args[1], args[0])
		if _, repeated := c.get(seen, key); !repeated {
			c.put(seen, key, item)
		}
	}
	return &iterator{seen.values}
}

func (r *run) sortKey(item, attribute, caseSensitive Value) Value {
	key := r.dig(item, attribute)
	if text, ok := key.(Text); ok && !truth(caseSensitive) {
		return r.recase(text, "lower")
	}
	return key
}

// sorted sorts items in place.
func (r *run) sorted(items List, attribute, caseSensitive, reverse Value) List {
	sign := 1 - 2*toInt(truth(reverse))
	slices.SortStableFunc(items, func(a, b Value) int {
		return sign * r.order(r.sortKey(a, attribute, caseSensitive), r.sortKey(b, attribute, caseSensitive))
	})
	return items
}

// itemsUnlessFalse is how map and select read their input, so that none counts as empty.
func (r *run) itemsUnlessFalse(v Value) List {
	if !truth(v) {
		return nil
	}
	return r.copyItems(v)
}

// named returns the call of the filter or test that the first of args names.
func (c *call) named(args List) *call {
	c.charge(len(as[Text](args[0]).s))
	return &call{c.run, as[Text](args[0]).s, args[1:], c.keywords}
}

func (c *call) mapItems(v Value) Value {
	c.enter()
	defer c.leave()
	items := c.itemsUnlessFalse(v)
	for i, item := range items {
		if len(c.args) > 0 {
			items[i] = c.named(c.args).filter(item)
			continue
		}
		args := c.bind("attribute", "default=")
		if items[i] = c.dig(item, args[0]); is[undefined](items[i]) && args[1] != nil {
			items[i] = args[1]
		}
	}
	return &iterator{items}
}

func (c *call) selectItems(v Value) Value {
	args, attribute := c.args, Value(nil)
	if strings.HasSuffix(c.name, "attr") {
		if len(args) == 0 {
			fail("%q lacks an attribute", c.name)
		}
		args, attribute = args[1:], args[0]
	}
	return &iterator{slices.DeleteFunc(c.itemsUnlessFalse(v), func(item Value) bool {
		item = c.dig(item, attribute)
		passes := len(args) == 0 && truth(item) || len(args) > 0 && c.named(args).test(item)
		return passes == strings.HasPrefix(c.name, "reject")
	})}
}
