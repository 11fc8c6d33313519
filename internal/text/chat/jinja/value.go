package jinja

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// A Value is nil, a bool, an int, a float64, a Text, a List or a *Dict.
type Value = any

// A List is a Python list.
type List []Value

// A Dict is a Python dict, which keeps its keys in order.
type Dict struct {
	keys, values List
	places       map[any]int
}

// These are the values that only a template can make.
type (
	undefined struct{ name string }
	tuple     List
	view      List                // the keys, values or items of a dict, which have no indices
	span      List                // a range
	iterator  struct{ rest List } // what filters such as map return: it is always true, and is used up by reading
	namespace struct{ fields *Dict }
	function  struct{ call func(c *call) Value }
	loop      struct {
		items List
		index int
	}
)

// With sets a key, and returns d.
func (d *Dict) With(key string, v Value) *Dict {
	d.put(key, Literal(key), v)
	return d
}

func (d *Dict) put(hash any, key, v Value) {
	if at, ok := d.places[hash]; ok {
		d.values[at] = v
		return
	}
	if d.places == nil {
		d.places = make(map[any]int)
	}
	d.places[hash], d.keys, d.values = len(d.keys), append(d.keys, key), append(d.values, v)
}

// hash returns a comparable value that is the same for equal keys.
func (r *run) hash(key Value) any {
	switch key := key.(type) {
	case nil:
		return nil
	case undefined:
		return undefined{}
	case Text:
		r.charge(len(key.s))
		return key.s
	case bool, int, float64:
		return toFloat(key)
	}
	return fail("%s as a key is not supported", kind(key))
}

func (r *run) put(d *Dict, key, v Value) {
	before := len(d.keys)
	d.put(r.hash(key), key, v)
	r.charge(stepWork + 3*itemWork*(len(d.keys)-before))
}

func (r *run) get(d *Dict, key Value) (Value, bool) {
	if at, ok := d.places[r.hash(key)]; ok {
		return d.values[at], true
	}
	return nil, false
}

func (r *run) pairs(d *Dict) List {
	r.chargeEach(len(d.keys), 2*itemWork)
	pairs := make(List, len(d.keys))
	for i := range pairs {
		pairs[i] = tuple{d.keys[i], d.values[i]}
	}
	return pairs
}

// kind names a value in a message.
func kind(v Value) string {
	switch v := v.(type) {
	case nil:
		return "none"
	case undefined:
		return fmt.Sprintf("the undefined value %.60q", v.name)
	case bool:
		return "a boolean"
	case int:
		return "an integer"
	case float64:
		return "a float"
	case numeral:
		return "a number beyond 32 bits"
	case Text:
		return "a string"
	case List:
		return "a list"
	case tuple:
		return "a tuple"
	case *Dict:
		return "a dict"
	case *function:
		return "a function"
	case namespace:
		return "a namespace"
	}
	return "an iterator"
}

func as[T any](v Value) T {
	t, ok := v.(T)
	if !ok {
		fail("found %s in place of %s", kind(v), kind(t))
	}
	return t
}

func is[T any](v Value) bool {
	_, ok := v.(T)
	return ok
}

func isNumber(v Value) bool { return is[int](v) || is[bool](v) || is[float64](v) }

// toInt counts a bool as 0 or 1, as Python does.
func toInt(v Value) int {
	if b, ok := v.(bool); ok && b {
		return 1
	} else if ok {
		return 0
	}
	return as[int](v)
}

func toFloat(v Value) float64 {
	if f, ok := v.(float64); ok {
		return f
	}
	return float64(toInt(v))
}

// whole returns an int for a whole number. Keeping to 32 bits gives the same results everywhere.
func whole(n float64) int {
	if !(n >= math.MinInt32 && n <= math.MaxInt32) {
		unsupported("the number", fmt.Sprintf("%.0f", n))
	}
	return int(n)
}

// sequence returns the items of a list, a tuple, a view or a range.
func sequence(v Value) (List, bool) {
	switch v := v.(type) {
	case List:
		return v, true
	case tuple:
		return List(v), true
	case view:
		return List(v), true
	case span:
		return List(v), true
	}
	return nil, false
}

func truth(v Value) bool {
	switch v := v.(type) {
	case nil, undefined:
		return false
	case bool, int, float64:
		return toFloat(v) != 0
	case Text:
		return v.s != ""
	case *Dict:
		return len(v.keys) > 0
	}
	items, ok := sequence(v)
	return !ok || len(items) > 0
}

func (r *run) length(v Value) int {
	switch v := v.(type) {
	case Text:
		r.charge(len(v.s))
		return utf8.RuneCountInString(v.s)
	case *iterator:
		fail("an iterator has no length")
	}
	return len(r.items(v))
}

// items returns what a loop over v sees. The caller must not change the list.
func (r *run) items(v Value) (items List) {
	switch v := v.(type) {
	case undefined:
		return nil
	case *Dict:
		return v.keys
	case *iterator:
		items, v.rest = v.rest, nil
		return items
	case Text:
		r.chargeEach(len(v.s), itemWork)
		for at := range v.s {
			items = append(items, v.slice(at, at+charSize(v.s[at:])))
		}
		return items
	}
	if items, ok := sequence(v); ok {
		return items
	}
	return as[List](v)
}

// copyItems is items for a caller that goes through them all, or changes them.
func (r *run) copyItems(v Value) List {
	items := r.items(v)
	r.chargeEach(len(items), itemWork)
	return slices.Clone(items)
}
