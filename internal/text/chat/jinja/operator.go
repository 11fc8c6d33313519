package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (r *run) equal(a, b Value) bool {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case undefined:
		return is[undefined](b)
	case bool, int, float64:
		return isNumber(b) && toFloat(a) == toFloat(b)
	case Text:
		b, ok := b.(Text)
		r.charge(min(len(a.s), len(b.s)))
		return ok && a.s == b.s
	case List:
		b, ok := b.(List)
		return ok && slices.EqualFunc(a, b, r.equal)
	case tuple:
		b, ok := b.(tuple)
		return ok && slices.EqualFunc(a, b, r.equal)
	case *Dict:
		b, ok := b.(*Dict)
		return ok && len(a.keys) == len(b.keys) && slices.EqualFunc(a.keys, a.values, func(key, v Value) bool {
			other, ok := r.get(b, key)
			return ok && r.equal(v, other)
		})
	case view, span, loop:
		fail("comparing %s is not supported", kind(a))
	}
	return a == b // none, or something that is equal only to itself
}

func (r *run) order(a, b Value) int {
	r.enter()
	defer r.leave()
	switch {
	case isNumber(a) && isNumber(b):
		return cmp.Compare(toFloat(a), toFloat(b))
	case is[Text](a) && is[Text](b):
		r.charge(min(len(as[Text](a).s), len(as[Text](b).s)))
		return strings.Compare(as[Text](a).s, as[Text](b).s)
	case is[List](a) && is[List](b), is[tuple](a) && is[tuple](b):
		return slices.CompareFunc(r.items(a), r.items(b), r.order)
	}
	fail("%s and %s have no order", kind(a), kind(b))
	return 0
}

func (r *run) contains(container, v Value) bool {
	switch container := container.(type) {
	case Text:
		return r.index(container.s, as[Text](v).s) >= 0
	case *Dict:
		_, ok := r.get(container, v)
		return ok
	}
	return slices.ContainsFunc(r.items(container), func(item Value) bool { return r.equal(v, item) })
}

// index is strings.Index. It pays for each place where part could start, since a search may compare much of it at each.
func (r *run) index(s, part string) int {
	const short = 64 // up to here, the library's search is linear whatever the text
	if len(part) > short {
		r.charge(len(s) / short)
		r.chargeEach(strings.Count(s, part[:1]), len(part)/short)
	}
	at := strings.Index(s, part)
	if at < 0 {
		r.charge(len(s))
	} else {
		r.charge(at + len(part))
	}
	return at
}

func (r *run) compare(operator string, a, b Value) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	}
	order := r.order(a, b)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (r *run) operate(operator string, a, b Value) Value {
	switch {
	case operator == "~":
		return r.concat(r.toText(a), r.toText(b))
	case isNumber(a) && isNumber(b):
		return arithmetic(operator, a, b)
	case operator == "+" && is[Text](a) && is[Text](b):
		left, right := as[Text](a), as[Text](b)
		if !left.markup && !right.markup {
			return r.concat(left, right)
		}
		sum := r.concat(r.escapeHTML(left), r.escapeHTML(right))
		sum.markup = true
		return sum
	case operator == "+" && is[List](a) && is[List](b):
		return r.concatItems(a, b)
	case operator == "+" && is[tuple](a) && is[tuple](b):
		return tuple(r.concatItems(a, b))
	case operator == "*" && is[int](a):
		return r.repeat(b, toInt(a))
	case operator == "*" && is[int](b):
		return r.repeat(a, toInt(b))
	}
	return fail("the operator %q is not supported between %s and %s", operator, kind(a), kind(b))
}

func (r *run) concatItems(a, b Value) List {
	const slotBytes = 16
	left, right := r.items(a), r.items(b)
	r.chargeEach(len(left)+len(right), slotBytes)
	return slices.Concat(left, right)
}

func (r *run) repeat(v Value, times int) Value {
	times = max(times, 0)
	if text, ok := v.(Text); ok {
		r.chargeEach(times, len(text.s))
		if text.s = strings.Repeat(text.s, times); text.typed != nil {
			text.typed = slices.Repeat(text.typed, times)
		}
		return text
	}
	r.chargeEach(times, min(len(as[List](v)), maxWork/itemWork)*itemWork)
	return slices.Repeat(as[List](v), times)
}

func arithmetic(operator string, left, right Value) Value {
	a, b := toFloat(left), toFloat(right) // exact, since integers have 32 bits
	if b == 0 && (operator == "/" || operator == "//" || operator == "%") {
		fail("division by zero")
	}
	var n float64
	switch operator {
	case "+":
		n = a + b
	case "-":
		n = a - b
	case "*":
		n = a * b
	case "/":
		n = a / b
	case "%", "//":
		if n = math.Mod(a, b); n != 0 && (n < 0) != (b < 0) {
			n += b // Python's remainder has the sign of b
		}
		if n == 0 {
			n = math.Copysign(0, b)
		}
		if operator == "//" {
			n = math.Round((a - n) / b)
		}
	default:
		if toInt(right) < 0 || !is[int](left) {
			fail("the operator \"**\" is not supported beyond whole numbers")
		}
		n = math.Round(math.Pow(a, b))
	}
	if is[float64](left) || is[float64](right) || operator == "/" {
		return finite(n)
	}
	return whole(n)
}

func finite(n float64) float64 {
	if math.IsInf(n, 0) || math.IsNaN(n) {
		fail("a number that is not finite is not supported")
	}
	return n
}
