// Package pyjson reads the JSON files that users bring as Python's json module does, because that is what wrote them
// and what their own tools read them with.
package pyjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// Unmarshal stores the JSON in text in the value that v points to. It differs from encoding/json in these ways:
//
//   - A key matches a field's tag, or an untagged field's name, by exact case.
//   - Of duplicate keys, only the last is read.
//   - Infinity, -Infinity and NaN are numbers, and a byte order mark is skipped.
//   - An integer may be written as 2048.0 or 1e3.
//   - A member that is null counts as absent: a field keeps its value, and a map gains no entry unless it holds any.
//     Elsewhere null is an error, unless the target can be nil.
//   - An error names the key's path and no Go type. For a text that is cut short it matches io.ErrUnexpectedEOF.
//
// A json.RawMessage or an UnmarshalJSON method gets the text as it stands, so read that with this package too.
func Unmarshal(text []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		panic("pyjson: Unmarshal needs a pointer")
	}
	value, err := check(text)
	if err != nil {
		return err
	}
	return store(value, target.Elem())
}

// Mismatch returns the error for a value of the wrong kind, to which Unmarshal adds the path. It is for UnmarshalJSON
// methods; want is a phrase such as "a string or a list".
func Mismatch(value []byte, want string) error {
	return &pathError{problem: fmt.Sprintf("is %s, but should be %s", describe(value), want)}
}

func describe(value []byte) string {
	switch value[0] {
	case '"':
		return "a string"
	case '{':
		return "an object"
	case '[':
		return "a list"
	}
	return fmt.Sprintf("%.40s", value)
}

// A pathError is a problem with one value, or the error of its UnmarshalJSON method.
type pathError struct {
	path    string // such as ".rope_scaling.factors[3]"
	problem string
	cause   error
}

func (e *pathError) Error() string {
	subject := strings.TrimPrefix(e.path, ".")
	if subject == "" {
		subject = "the JSON"
	}
	if e.cause != nil {
		return subject + ": " + e.cause.Error()
	}
	return subject + " " + e.problem
}

func (e *pathError) Unwrap() error { return e.cause }

// nest puts one step in front of an error's path.
func nest(step string, err error) error {
	var inner *pathError
	if errors.As(err, &inner) && inner.Error() == err.Error() {
		return &pathError{step + inner.path, inner.problem, inner.cause}
	}
	return &pathError{path: step, cause: err}
}

// Within puts a key in front of an error's path, for a caller that walks Members itself.
func Within(key string, err error) error { return nest(keyStep(key), err) }

func keyStep(key string) string {
	if key == "" || len(key) > 80 || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Sprintf("[%.80q]", key)
	}
	return "." + key
}

func isNull(value []byte) bool { return value[0] == 'n' }

func isNumber(value []byte) bool { return strings.IndexByte(`"{[tfn`, value[0]) < 0 }

func store(value []byte, v reflect.Value) error {
	kind := v.Kind()
	if isNull(value) && (kind == reflect.Pointer || kind == reflect.Interface || kind == reflect.Map || kind == reflect.Slice) &&
		v.Type() != reflect.TypeFor[json.RawMessage]() {
		v.SetZero()
		return nil
	}
	if custom, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		return custom.UnmarshalJSON(value)
	}
	switch {
	case kind == reflect.Pointer:
		return store(value, allocated(v))
	case kind == reflect.Interface:
		v.Set(reflect.ValueOf(generic(value)))
	case kind == reflect.Struct:
		return storeStruct(value, v)
	case kind == reflect.Map:
		return storeMap(value, v)
	case kind == reflect.Slice || kind == reflect.Array:
		return storeList(value, v)
	case kind == reflect.Bool:
		if value[0] != 't' && value[0] != 'f' {
			return Mismatch(value, "true or false")
		}
		v.SetBool(value[0] == 't')
	case v.CanInt() || v.CanUint():
		return storeInteger(value, v)
	case v.CanFloat() || v.Type() == reflect.TypeFor[json.Number]():
		return storeNumber(value, v)
	case value[0] != '"':
		return Mismatch(value, "a string")
	default:
		v.SetString(string(Unquote(value)))
	}
	return nil
}

// allocated returns what a pointer points to, making that first if need be.
func allocated(pointer reflect.Value) reflect.Value {
	if pointer.IsNil() {
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return pointer.Elem()
}

// generic returns the value in the types that encoding/json gives an any.
func generic(value []byte) any {
	switch value[0] {
	case '{':
		object := map[string]any{}
		for key, member := range Members(value) {
			object[key] = generic(member)
		}
		return object
	case '[':
		list := []any{}
		for item := range Items(value) {
			list = append(list, generic(item))
		}
		return list
	case '"':
		return string(Unquote(value))
	case 't', 'f':
		return value[0] == 't'
	case 'n':
		return nil
	}
	return float(value)
}

func float(number []byte) float64 {
	f, _ := strconv.ParseFloat(string(number), 64) // out of range is an infinity, as in Python
	return f
}

func storeNumber(value []byte, v reflect.Value) error {
	switch {
	case !isNumber(value):
		return Mismatch(value, "a number")
	case v.CanFloat():
		v.SetFloat(float(value))
	default:
		v.SetString(string(value))
	}
	return nil
}

func storeInteger(value []byte, v reflect.Value) error {
	if !isNumber(value) {
		return Mismatch(value, "a whole number")
	}
	digits := string(value)
	if strings.ContainsAny(digits, ".eEIN") || digits == "-0" {
		f := float(value)
		if f != math.Trunc(f) || math.IsInf(f, 0) {
			return Mismatch(value, "a whole number")
		}
		digits = strconv.FormatFloat(f+0, 'f', 0, 64) // adding 0 drops the sign of -0
	}
	if !setInteger(v, digits) {
		return &pathError{problem: fmt.Sprintf("is %s, which is out of range", describe(value))}
	}
	return nil
}

func setInteger(v reflect.Value, digits string) bool {
	if v.CanInt() {
		n, err := strconv.ParseInt(digits, 10, v.Type().Bits())
		v.SetInt(n)
		return err == nil
	}
	n, err := strconv.ParseUint(digits, 10, v.Type().Bits())
	v.SetUint(n)
	return err == nil
}

func storeList(value []byte, v reflect.Value) error {
	if value[0] != '[' {
		return Mismatch(value, "a list")
	}
	count := 0
	for range Items(value) {
		count++
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), count, count))
	} else if count != v.Len() {
		return &pathError{problem: fmt.Sprintf("has %d items, but should have %d", count, v.Len())}
	}
	i := 0
	for item := range Items(value) {
		if err := store(item, v.Index(i)); err != nil {
			return nest(fmt.Sprintf("[%d]", i), err)
		}
		i++
	}
	return nil
}

// storeMembers calls storeOne for the last member of each wanted key, in the order in which the keys first appear.
func storeMembers(value []byte, wanted func(key string) bool, storeOne func(key string, member []byte) error) error {
	if value[0] != '{' {
		return Mismatch(value, "an object")
	}
	var keys []string
	last := make(map[string][]byte)
	for key, member := range Members(value) {
		if !wanted(key) {
			continue
		}
		if last[key] == nil {
			keys = append(keys, key)
		}
		last[key] = member
	}
	for _, key := range keys {
		if err := storeOne(key, last[key]); err != nil {
			return Within(key, err)
		}
	}
	return nil
}

func storeMap(value []byte, v reflect.Value) error {
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	return storeMembers(value, func(string) bool { return true }, func(name string, member []byte) error {
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if isNull(member) && element.Kind() != reflect.Interface {
			return nil
		}
		if key.Kind() == reflect.String {
			key.SetString(name)
		} else if !setInteger(key, name) {
			return &pathError{problem: "has a key that should be a whole number"}
		}
		if err := store(member, element); err != nil {
			return err
		}
		v.SetMapIndex(key, element)
		return nil
	})
}

func storeStruct(value []byte, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	return storeMembers(value, func(key string) bool { return fields[key] != nil }, func(key string, member []byte) error {
		if isNull(member) {
			return nil
		}
		field := v
		for _, i := range fields[key] {
			if field.Kind() == reflect.Pointer {
				field = allocated(field)
			}
			field = field.Field(i)
		}
		return store(member, field)
	})
}
