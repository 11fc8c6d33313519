package jinja

import "strconv"

// attribute is object.name, where a method hides a key.
func (r *run) attribute(object Value, name string) Value {
	if method := methodOf(object, name); method != nil {
		return method
	}
	return r.item(object, Literal(name))
}

// item is object[key], where a key hides a method.
func (r *run) item(object, key Value) Value {
	name, named := key.(Text)
	switch o := object.(type) {
	case undefined:
		return fail("%s has no attributes or items", kind(o))
	case loop:
		return o.attribute(name.s)
	case namespace:
		object = o.fields
	}
	if d, ok := object.(*Dict); ok {
		if v, ok := r.get(d, key); ok {
			return v
		}
	}
	if method := methodOf(object, name.s); named && method != nil {
		return method
	}
	if !is[int](key) && !is[bool](key) || is[view](object) {
		return undefined{name.s}
	}
	i := toInt(key)
	if text, ok := object.(Text); ok {
		if n := r.length(text); i >= -n && i < n {
			return r.slice(text, (i+n)%n, (i+n)%n+1, nil)
		}
	} else if items, _ := sequence(object); i >= -len(items) && i < len(items) {
		return items[(i+len(items))%len(items)]
	}
	return undefined{strconv.Itoa(i)}
}

func (l loop) attribute(name string) Value {
	switch left := len(l.items) - l.index; name {
	case "index0":
		return l.index
	case "index":
		return l.index + 1
	case "revindex0":
		return left - 1
	case "revindex":
		return left
	case "first":
		return l.index == 0
	case "last":
		return left == 1
	case "length":
		return len(l.items)
	case "previtem":
		if l.index > 0 {
			return l.items[l.index-1]
		}
	case "nextitem":
		if left > 1 {
			return l.items[l.index+1]
		}
	case "cycle", "changed", "depth", "depth0":
		unsupported("the loop attribute", name)
	}
	return undefined{name}
}

// slice is object[start:stop:step].
func (r *run) slice(object, start, stop, step Value) Value {
	stride := 1
	if step != nil {
		if stride = toInt(step); stride == 0 {
			fail("a slice has a step of zero")
		}
	}
	text, isText := object.(Text)
	if _, ok := sequence(object); !ok && !isText || is[view](object) {
		fail("%s cannot be sliced", kind(object))
	}
	from, to := sliceBounds(r.length(object), start, stop, stride)
	if isText && stride == 1 {
		offset := func(chars int) (at int) {
			for range chars {
				at += charSize(text.s[at:])
			}
			return at
		}
		return text.slice(offset(from), offset(max(from, to)))
	}
	items := r.items(object)
	var picked List
	if stride == 1 {
		picked = items[from:max(from, to)]
	} else {
		for _, i := range r.count(from, to, stride) {
			picked = append(picked, items[toInt(i)])
		}
	}
	switch {
	case isText:
		return r.join(picked, Text{})
	case is[tuple](object):
		return tuple(picked)
	case is[span](object):
		return span(picked)
	}
	return picked
}

func sliceBounds(length int, start, stop Value, stride int) (from, to int) {
	low, high := 0, length
	from, to = low, high
	if stride < 0 {
		low, high = -1, length-1
		from, to = high, low
	}
	bound := func(v Value, absent int) int {
		if v == nil {
			return absent
		}
		i := toInt(v)
		if i < 0 {
			i += length
		}
		return min(max(i, low), high)
	}
	return bound(start, from), bound(stop, to)
}

// count is Python's range.
func (r *run) count(start, stop, step int) (list List) {
	if step == 0 {
		fail("a range has a step of zero")
	}
	for i := int64(start); step > 0 && i < int64(stop) || step < 0 && i > int64(stop); i += int64(step) {
		r.charge(itemWork)
		list = append(list, int(i))
	}
	return list
}
