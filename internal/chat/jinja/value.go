package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// These are the values that only a template can make.
type (
	undefined struct{}
	namespace map[string]Value
	function  string // a global, by name
	loop      struct {
		items List
		index int
	}
)

func as[T any](v Value) T {
	t, ok := v.(T)
	if !ok {
		fail("a value of type %T in place of %T is not supported", v, t)
	}
	return t
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func truth(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case int:
		return v != 0
	case Text, List, Dict:
		return length(v) > 0
	}
	return true
}

func length(v Value) int {
	switch v := v.(type) {
	case Text:
		return utf8.RuneCountInString(v.s)
	case Dict:
		return len(v)
	}
	return len(toList(v))
}

func toText(v Value) Text {
	switch v := v.(type) {
	case undefined:
		return Text{}
	case nil:
		return Literal("None")
	case bool:
		return Literal(capitalize(strconv.FormatBool(v)))
	case int:
		return Literal(strconv.Itoa(v))
	}
	return as[Text](v)
}

func toList(v Value) List {
	if is[undefined](v) {
		return nil
	}
	return as[List](v)
}

// toInt counts a bool as 0 or 1, as Python does.
func toInt(v Value) int64 {
	switch v {
	case false:
		return 0
	case true:
		return 1
	}
	return int64(as[int](v))
}

func equal(a, b Value) bool {
	switch a := a.(type) {
	case nil, undefined:
		return a == b
	case bool, int:
		return (is[bool](b) || is[int](b)) && toInt(a) == toInt(b)
	case Text:
		b, ok := b.(Text)
		return ok && a.s == b.s
	}
	if b != nil && !is[Text](b) {
		fail("comparing values of type %T is not supported", a)
	}
	return false
}

func contains(container, v Value) bool {
	switch container := container.(type) {
	case Text:
		return strings.Contains(container.s, as[Text](v).s)
	case Dict:
		_, ok := container[as[Text](v).s]
		return ok
	}
	return slices.ContainsFunc(toList(container), func(item Value) bool { return equal(v, item) })
}

func operate(operator string, a, b Value) Value {
	switch {
	case operator == "==":
		return equal(a, b)
	case operator == "!=":
		return !equal(a, b)
	case operator == "in":
		return contains(b, a)
	case operator == "~":
		return join(toText(a), toText(b))
	case operator == "+" && is[Text](a):
		return join(as[Text](a), as[Text](b))
	case operator == "+" && is[List](a):
		return slices.Concat(as[List](a), as[List](b))
	}
	return arithmetic(operator, toInt(a), toInt(b))
}

func arithmetic(operator string, a, b int64) Value {
	var n int64
	switch operator {
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	case ">=":
		return a >= b
	case "+":
		n = a + b
	case "-":
		n = a - b
	case "*":
		n = a * b
	case "%":
		if b == 0 {
			fail("division by zero")
		}
		n = (a%b + b) % b // with the sign of b
	default:
		unsupported("the operator", operator)
	}
	if n < math.MinInt32 || n > math.MaxInt32 {
		unsupported("the number", strconv.FormatInt(n, 10))
	}
	return int(n)
}

func attribute(object Value, name string) Value {
	var fields map[string]Value
	switch object := object.(type) {
	case loop:
		return object.attribute(name)
	case namespace:
		fields = object
	default:
		fields = as[Dict](object)
		if slices.Contains([]string{"copy", "fromkeys", "get", "items", "keys", "values"}, name) {
			unsupported("the method", name)
		}
	}
	if v, ok := fields[name]; ok {
		return v
	}
	return undefined{}
}

func (l loop) attribute(name string) Value {
	switch name {
	case "index0":
		return l.index
	case "index":
		return l.index + 1
	case "first":
		return l.index == 0
	case "last":
		return l.index == len(l.items)-1
	case "length":
		return len(l.items)
	}
	return unsupported("the loop attribute", name)
}

func item(object, key Value) Value {
	if name, ok := key.(Text); ok {
		return attribute(object, name.s)
	}
	list, i := as[List](object), as[int](key)
	if i < 0 {
		i += len(list)
	}
	if i < 0 || i >= len(list) {
		return undefined{}
	}
	return list[i]
}

// slice is list[start:stop], or list[::-1].
func slice(list List, start, stop, step Value) List {
	if step != nil {
		if start != nil || stop != nil || as[int](step) != -1 {
			fail("a slice with a step, other than [::-1], is not supported")
		}
		reversed := slices.Clone(list)
		slices.Reverse(reversed)
		return reversed
	}
	bound := func(v Value, absent int) int {
		if v == nil {
			return absent
		}
		i := as[int](v)
		if i < 0 {
			i += len(list)
		}
		return min(max(i, 0), len(list))
	}
	from := bound(start, 0)
	return list[from:max(from, bound(stop, len(list)))]
}
