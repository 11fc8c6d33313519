package jinja

import (
	"fmt"
	"strings"
)

// A call is one use of a function, filter, test or method.
type call struct {
	name     string
	subject  Value
	args     List
	keywords Dict
}

// signature is the name and the count of arguments, as in "replace/2". Switching on it refuses, along with unknown
// names, every optional argument that is not implemented.
func (c call) signature() string {
	if len(c.keywords) > 0 {
		return c.name + "/keywords"
	}
	return fmt.Sprintf("%s/%d", c.name, len(c.args))
}

func (c call) text(i int) Text { return as[Text](c.args[i]) }

// globals holds every function that transformers defines, so that `is defined` agrees with it.
func globals() Dict {
	all := Dict{}
	for _, name := range []string{"cycler", "dict", "joiner", "lipsum", "namespace", "raise_exception", "range", "strftime_now"} {
		all[name] = function(name)
	}
	return all
}

func (r *run) callFunction(c call) Value {
	c.name = string(as[function](c.subject))
	if c.name == "namespace" && len(c.args) == 0 {
		return namespace(c.keywords)
	}
	switch c.signature() {
	case "raise_exception/1":
		fail("the template objects: %.200q", c.text(0).s)
	case "strftime_now/1":
		return r.strftime(c.text(0).s)
	case "range/1":
		return r.count(0, as[int](c.args[0]), 1)
	case "range/2":
		return r.count(as[int](c.args[0]), as[int](c.args[1]), 1)
	case "range/3":
		return r.count(as[int](c.args[0]), as[int](c.args[1]), as[int](c.args[2]))
	}
	return unsupported("the function", c.signature())
}

func (r *run) count(start, stop, step int) (list List) {
	if step == 0 {
		fail("a range has a step of zero")
	}
	for i := int64(start); step > 0 && i < int64(stop) || step < 0 && i > int64(stop); i += int64(step) {
		r.charge(0)
		list = append(list, int(i))
	}
	return list
}

func (r *run) strftime(format string) Text {
	layouts := map[string]string{
		"A": "Monday", "a": "Mon", "B": "January", "b": "Jan", "d": "02", "m": "01", "Y": "2006",
		"H": "15", "M": "04", "S": "05",
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(format, "%")
		out.WriteString(before)
		if !found {
			return Literal(out.String())
		}
		directive := rest[:min(1, len(rest))]
		layout, ok := layouts[directive]
		if !ok {
			unsupported("the date directive", "%"+directive)
		}
		r.charge(0)
		out.WriteString(r.now.Format(layout))
		format = rest[1:]
	}
}

func (r *run) filter(c call) Value {
	switch c.signature() {
	case "length/0", "count/0":
		return length(c.subject)
	case "string/0":
		return toText(c.subject)
	case "first/0":
		return item(c.subject, 0)
	case "last/0":
		return item(c.subject, -1)
	case "join/1":
		return r.joinWith(toList(c.subject), c.text(0))
	case "default/1":
		if is[undefined](c.subject) {
			return c.args[0]
		}
		return c.subject
	case "trim/0", "trim/1":
		c.name = "strip"
		fallthrough
	case "capitalize/0", "lower/0", "upper/0", "replace/2":
		c.subject = toText(c.subject)
		return r.method(c)
	}
	return unsupported("the filter", c.signature())
}

func (*run) test(c call) Value {
	v := c.subject
	switch c.signature() {
	case "defined/0":
		return !is[undefined](v)
	case "undefined/0":
		return is[undefined](v)
	case "none/0":
		return v == nil
	case "true/0":
		return v == true
	case "false/0":
		return v == false
	case "string/0":
		return is[Text](v)
	case "mapping/0":
		return is[Dict](v)
	case "iterable/0":
		return is[Text](v) || is[List](v) || is[Dict](v) || is[undefined](v) || is[loop](v)
	}
	return unsupported("the test", c.signature())
}

func (r *run) method(c call) Value {
	switch subject := c.subject.(type) {
	case Text:
		return r.textMethod(subject, c)
	case Dict:
		if signature := c.signature(); signature == "get/1" || signature == "get/2" {
			if v, ok := subject[c.text(0).s]; ok {
				return v
			}
			return append(c.args, nil)[1]
		}
	}
	return unsupported("the method", c.signature())
}

func (r *run) textMethod(t Text, c call) Value {
	cut := isSpace
	if len(c.args) > 0 {
		cut = func(char rune) bool {
			r.charge(int64(len(c.text(0).s)))
			return strings.ContainsRune(c.text(0).s, char)
		}
	}
	switch c.signature() {
	case "strip/0", "strip/1":
		return t.trimLeft(cut).trimRight(cut)
	case "lstrip/0", "lstrip/1":
		return t.trimLeft(cut)
	case "rstrip/0", "rstrip/1":
		return t.trimRight(cut)
	case "startswith/1":
		return strings.HasPrefix(t.s, c.text(0).s)
	case "endswith/1":
		return strings.HasSuffix(t.s, c.text(0).s)
	case "split/1":
		return r.split(t, c.text(0).s)
	case "replace/2":
		return r.joinWith(r.split(t, c.text(0).s), c.text(1))
	case "capitalize/0":
		return t.recase(capitalize)
	case "lower/0":
		return t.recase(strings.ToLower)
	case "upper/0":
		return t.recase(strings.ToUpper)
	}
	return unsupported("the method", c.signature())
}
