package server

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// maxItems bounds a list, and an object's members, since each takes far more memory than its JSON.
const maxItems = 2048

// fields is a JSON object of a request. Each member is taken out as it is read,
// so whatever is left at the end is not implemented. It keeps its first error.
type fields struct {
	path    string            // of the object in the request; "" for the body
	members map[string][]byte // parts of the body; a null counts as absent
	err     *error            // shared with the objects inside it
}

func parseBody(body []byte) fields {
	root := fields{err: new(error)}
	if !json.Valid(body) {
		root.fail("", "the body is not a JSON object")
		return root
	}
	var value json.RawMessage
	root.decode("", body, &value) // which also checks the encoding and the depth
	return root.object("", value)
}

// object reads a value as an object. nil gives an empty one.
func (f fields) object(name string, value []byte) fields {
	inner := fields{path: f.pathOf(name), members: map[string][]byte{}, err: f.err}
	if value == nil || isNull(value) {
		return inner
	}
	if value[0] != '{' {
		f.fail(name, "%v", pyjson.Mismatch(value, "an object"))
		return inner
	}
	for key, member := range pyjson.Members(value) {
		if len(inner.members) == maxItems {
			f.fail(name, "the members are over the limit of %d", maxItems)
			break
		}
		inner.members[key] = member
	}
	maps.DeleteFunc(inner.members, func(_ string, member []byte) bool { return isNull(member) })
	return inner
}

func isNull(value []byte) bool { return string(value) == "null" }

// pathOf returns what a client would call a member, such as messages[2].role.
func (f fields) pathOf(name string) string {
	if f.path == "" || name == "" {
		return f.path + name
	}
	return f.path + "." + name
}

func (f fields) fail(name, format string, args ...any) {
	if *f.err == nil {
		*f.err = badField(f.pathOf(name), format, args...)
	}
}

func (f fields) firstError() error { return *f.err }

func (f fields) has(name string) bool { return f.members[name] != nil }

func (f fields) isString(name string) bool { return f.has(name) && f.members[name][0] == '"' }

// require fails unless a member is there.
func (f fields) require(name string) {
	if !f.has(name) {
		f.fail(name, "this is required")
	}
}

// takeRaw returns a member's JSON, or nil.
func (f fields) takeRaw(name string) []byte {
	value := f.members[name]
	delete(f.members, name)
	return value
}

func (f fields) decode(name string, value []byte, target any) {
	if err := pyjson.Unmarshal(value, target); err != nil {
		f.fail(name, "%v", err)
	}
}

// take reads a member into target, which keeps its value if there is none.
func (f fields) take(name string, target any) {
	if value := f.takeRaw(name); value != nil {
		f.decode(name, value, target)
	}
}

// takeString returns a member that is a string, or "".
func (f fields) takeString(name string) (text string) {
	f.take(name, &text)
	return text
}

// peekString is takeString that leaves the member to be taken.
func (f fields) peekString(name string) (text string) {
	if f.has(name) {
		f.decode(name, f.members[name], &text)
	}
	return text
}

// takeOneOf returns a member that must be one of some strings.
func (f fields) takeOneOf(name string, allowed ...string) string {
	f.require(name)
	text := f.takeString(name)
	if !slices.Contains(allowed, text) {
		f.fail(name, "%.80q is not implemented, only %s", text, strings.Join(allowed, ", "))
	}
	return text
}

// takeWithin is take for a number in a range.
func takeWithin[T int | float64](f fields, name string, target *T, low, high T) {
	if !f.has(name) {
		return
	}
	f.take(name, target)
	if *target < low || *target > high {
		f.fail(name, "%v is not from %v to %v", *target, low, high)
	}
}

// takeObject takes a member that is an object. If there is none, the object is empty.
func (f fields) takeObject(name string) fields { return f.object(name, f.takeRaw(name)) }

// takeList returns the items of a member that is a list.
func (f fields) takeList(name string) (items [][]byte) {
	list := f.takeRaw(name)
	if list == nil {
		return nil
	}
	if list[0] != '[' {
		f.fail(name, "%v", pyjson.Mismatch(list, "a list"))
		return nil
	}
	for item := range pyjson.Items(list) {
		if len(items) == maxItems {
			f.fail(name, "the items are over the limit of %d", maxItems)
			return nil
		}
		items = append(items, item)
	}
	return items
}

// takeObjects yields the objects of a member that is a list of them, up to the first error.
func (f fields) takeObjects(name string) iter.Seq[fields] {
	items := f.takeList(name)
	return func(yield func(fields) bool) {
		for i, item := range items {
			inner := f.object(fmt.Sprintf("%s[%d]", name, i), item)
			if f.firstError() != nil || !yield(inner) {
				return
			}
		}
	}
}

// ignore drops members that cannot change the answer.
func (f fields) ignore(names ...string) {
	for _, name := range names {
		delete(f.members, name)
	}
}

// only accepts a member that is not implemented, if it has one of the values, in JSON, that ask for nothing.
func (f fields) only(name string, neutral ...string) {
	value := f.takeRaw(name)
	if value != nil && !slices.Contains(neutral, canonical(value)) {
		f.fail(name, "this is not implemented, except as %s", strings.Join(neutral, " or "))
	}
}

// canonical spells a short value as encoding/json does. A long one gives "", since decoding it could take much memory.
func canonical(value []byte) string {
	var decoded any
	if len(value) > 1<<10 || json.Unmarshal(value, &decoded) != nil {
		return ""
	}
	text, _ := json.Marshal(decoded) // what was decoded encodes
	return string(text)
}

// finish refuses the members that were not taken, and returns the request's first error.
func (f fields) finish() error {
	f.refuseRest()
	return f.firstError()
}

func (f fields) refuseRest() {
	if len(f.members) > 0 {
		f.fail(slices.Min(slices.Collect(maps.Keys(f.members))), "this is not implemented")
	}
}
