package server

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// fields is a JSON object of a request. Each member is taken out as it is read,
// so whatever is left at the end is not implemented. It keeps its first error.
type fields struct {
	path    string // of the object in the request, with a final dot
	members map[string]json.RawMessage
	err     *error // shared with the objects inside it
}

func parseBody(body []byte) fields {
	f := fields{err: new(error)}
	if !json.Valid(body) || !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		f.fail("", "the body is not a JSON object")
		return f
	}
	return f.object("", body)
}

// object reads a value as an object. A null member counts as absent.
func (f fields) object(name string, value json.RawMessage) fields {
	inner := fields{f.path + name + ".", nil, f.err}
	if name == "" {
		inner.path = ""
	}
	if value != nil {
		f.decode(name, value, &inner.members)
		maps.DeleteFunc(inner.members, func(_ string, member json.RawMessage) bool { return string(member) == "null" })
	}
	return inner
}

// inner takes a member that is an object.
func (f fields) inner(name string) fields {
	var value json.RawMessage
	f.take(name, &value)
	return f.object(name, value)
}

func (f fields) fail(name, format string, args ...any) {
	if *f.err == nil {
		*f.err = badField(f.path+name, format, args...)
	}
}

func (f fields) decode(name string, value json.RawMessage, target any) {
	if err := pyjson.Unmarshal(value, target); err != nil {
		f.fail(name, "%v", err)
	}
}

// maxItems bounds a list of messages, parts, prompts or texts, whose items take far more memory than JSON.
const maxItems = 2048

func (f fields) decodeList(name string, value json.RawMessage, target any) {
	count := 0
	if value[0] == '[' {
		for range pyjson.Items(value) {
			count++
		}
	}
	if count > maxItems {
		f.fail(name, "%d items are over the limit of %d", count, maxItems)
		return
	}
	f.decode(name, value, target)
}

// take reads a member into target, and reports whether it was there.
func (f fields) take(name string, target any) bool {
	value, present := f.members[name]
	if delete(f.members, name); present {
		f.decode(name, value, target)
	}
	return present
}

// takeWithin is take for a number in a range.
func takeWithin[T int | float64](f fields, name string, target *T, low, high T) bool {
	present := f.take(name, target)
	if present && (*target < low || *target > high) {
		f.fail(name, "%v is not from %v to %v", *target, low, high)
	}
	return present
}

// ignore drops members that cannot change the answer.
func (f fields) ignore(names ...string) {
	for _, name := range names {
		delete(f.members, name)
	}
}

// only accepts a member that is not implemented, if it has one of the values, in JSON, that ask for nothing.
func (f fields) only(name string, neutral ...string) {
	var value any
	if f.take(name, &value) {
		if text, _ := json.Marshal(value); !slices.Contains(neutral, string(text)) { // what was decoded encodes
			f.fail(name, "this is not implemented, except as %s", strings.Join(neutral, " or "))
		}
	}
}

// finish refuses the members that were not taken.
func (f fields) finish() {
	if len(f.members) > 0 {
		f.fail(slices.Min(slices.Collect(maps.Keys(f.members))), "this is not implemented")
	}
}

func (f fields) firstError() error { return *f.err }
