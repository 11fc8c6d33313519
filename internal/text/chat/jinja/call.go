package jinja

import (
	"slices"
	"strings"
)

// A call is one use of a function, filter, test or method.
type call struct {
	*run
	name     string
	args     List
	keywords *Dict
}

// match returns the arguments in the order of the parameters, and which of them were given.
func (c *call) match(parameters []string) (args List, given []bool) {
	if len(c.args) > len(parameters) {
		fail("%q with %d arguments is not supported", c.name, len(c.args))
	}
	c.chargeEach(len(parameters), stepWork*(1+len(c.keywords.keys)))
	args, given = make(List, len(parameters)), make([]bool, len(parameters))
	for i, arg := range c.args {
		args[i], given[i] = arg, true
	}
	for k, key := range c.keywords.keys {
		name := as[Text](key).s
		i := slices.IndexFunc(parameters, func(p string) bool { return strings.TrimSuffix(p, "=") == name })
		if i < 0 || given[i] {
			fail("%q with the argument %q is not supported", c.name, name)
		}
		args[i], given[i] = c.keywords.values[k], true
	}
	return args, given
}

// bind returns the arguments of something built in. A parameter that ends in = is optional, and then nil.
func (c *call) bind(parameters ...string) List {
	args, given := c.match(parameters)
	for i, p := range parameters {
		if !given[i] && !strings.HasSuffix(p, "=") {
			fail("%q lacks the argument %q", c.name, p)
		}
	}
	return args
}

// or returns an optional argument, or its default.
func or(arg, fallback Value) Value {
	if arg == nil {
		return fallback
	}
	return arg
}

func (r *run) unpack(v Value, count int) List {
	items := r.items(v)
	if len(items) != count {
		fail("found %d values in place of %d", len(items), count)
	}
	return items
}

// globals holds every function that transformers defines, so that `is defined` agrees with it.
func globals() map[string]Value {
	all := make(map[string]Value)
	for name := range strings.FieldsSeq("cycler dict joiner lipsum namespace raise_exception range strftime_now") {
		all[name] = &function{func(c *call) Value {
			c.name = name
			return c.global()
		}}
	}
	return all
}

func (c *call) global() Value {
	switch c.name {
	case "dict":
		return c.dict()
	case "namespace":
		return namespace{c.dict()}
	case "raise_exception":
		return fail("the template objects: %.200q", c.toText(c.bind("message")[0]).s)
	case "strftime_now":
		return c.strftime(as[Text](c.bind("format")[0]).s)
	case "range":
		args := c.bind("start", "stop=", "step=")
		if len(c.args) == 1 {
			args[0], args[1] = 0, args[0]
		}
		return span(c.count(toInt(args[0]), toInt(args[1]), toInt(or(args[2], 1))))
	}
	return unsupported("the function", c.name)
}

func (c *call) dict() *Dict {
	d := new(Dict)
	for _, source := range append(slices.Clip(c.args), c.keywords) {
		if other, ok := source.(*Dict); ok {
			source = c.pairs(other)
		}
		for _, pair := range c.items(source) {
			pair := c.unpack(pair, 2)
			c.put(d, pair[0], pair[1])
		}
	}
	return d
}

var dateLayouts = map[string]string{
	"A": "Monday", "a": "Mon", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2", "j": "002", "m": "01", "-m": "1",
	"Y": "2006", "y": "06", "F": "2006-01-02", "H": "15", "I": "03", "M": "04", "S": "05", "T": "15:04:05", "p": "PM", "%": "%",
}

func (r *run) strftime(format string) Text {
	out := r.builder()
	for {
		before, rest, found := strings.Cut(format, "%")
		if out.addLiteral(before); !found {
			return out.text()
		}
		directive := rest[:min(1, len(rest))]
		if directive == "-" {
			directive = rest[:min(2, len(rest))]
		}
		layout, ok := dateLayouts[directive]
		if !ok {
			unsupported("the date directive", "%"+directive)
		}
		out.addLiteral(r.now.Format(layout))
		format = rest[len(directive):]
	}
}

var comparisonTests = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=", "gt": ">", "greaterthan": ">", "ge": ">=",
}

func (c *call) test(v Value) bool {
	switch c.name {
	case "eq", "equalto", "ne", "lt", "lessthan", "le", "gt", "greaterthan", "ge":
		return c.compare(comparisonTests[c.name], v, c.bind("other")[0])
	case "==", "!=", "<", "<=", ">", ">=", "in":
		return c.compare(c.name, v, c.bind("other")[0])
	case "divisibleby":
		return !truth(c.operate("%", v, c.bind("num")[0]))
	case "sameas":
		other := c.bind("other")[0]
		if other != nil && !is[bool](other) {
			fail("the test \"sameas\" is not supported for %s", kind(other))
		}
		return v == other
	}
	c.bind()
	_, isSequence := sequence(v)
	switch c.name {
	case "defined":
		return !is[undefined](v)
	case "undefined":
		return is[undefined](v)
	case "none":
		return v == nil
	case "true", "false":
		return v == (c.name == "true")
	case "boolean":
		return is[bool](v)
	case "integer":
		return is[int](v)
	case "float":
		return is[float64](v)
	case "number":
		return isNumber(v)
	case "odd", "even":
		return c.equal(c.operate("%", v, 2), c.name == "odd")
	case "string":
		return is[Text](v)
	case "mapping":
		return is[*Dict](v)
	case "callable":
		return is[*function](v) || is[undefined](v) || is[loop](v)
	case "sequence", "iterable":
		if is[view](v) || is[loop](v) || is[*iterator](v) {
			return c.name == "iterable"
		}
		return isSequence || is[Text](v) || is[*Dict](v) || is[undefined](v)
	}
	unsupported("the test", c.name)
	return false
}
