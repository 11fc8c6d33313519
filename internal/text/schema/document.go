package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// A node is one JSON value of the schema's text. A list's items have the keys "0", "1" and so on.
type node struct {
	text     []byte
	parent   *node
	key      string
	children []*node
	byKey    map[string]*node

	within automaton // only in a schema that the compiler makes up: the strings that it allows
}

func readNode(text []byte, parent *node, key string) *node {
	n := &node{text: text, parent: parent, key: key}
	add := func(key string, text []byte) {
		child := readNode(text, n, key)
		if n.byKey == nil {
			n.byKey = make(map[string]*node)
		}
		if earlier := n.byKey[key]; earlier != nil {
			*earlier = *child // the last duplicate wins
			return
		}
		n.children = append(n.children, child)
		n.byKey[key] = child
	}
	switch text[0] {
	case '{':
		for key, member := range pyjson.Members(text) {
			add(key, member)
		}
	case '[':
		for item := range pyjson.Items(text) {
			add(strconv.Itoa(len(n.children)), item)
		}
	}
	return n
}

// get returns a member of an object. An absent node has none.
func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	return n.byKey[key]
}

func (n *node) isObject() bool { return n != nil && n.text[0] == '{' }
func (n *node) isList() bool   { return n != nil && n.text[0] == '[' }
func (n *node) isString() bool { return n != nil && n.text[0] == '"' }

func (n *node) is(word string) bool { return n != nil && string(n.text) == word }

func (n *node) path() string {
	if n.parent == nil {
		return "#"
	}
	return n.parent.path() + "/" + n.key
}

// A failure unwinds the compiler as far as catch.
type failure struct {
	at    *node
	cause error
}

func (f failure) Error() string { return fmt.Sprintf("at %.200q: %v", f.at.path(), f.cause) }

func (f failure) Unwrap() error { return f.cause }

func (n *node) fail(format string, args ...any) {
	panic(failure{n, fmt.Errorf(format, args...)})
}

func (n *node) failTooLong() { n.fail("its shortest value is over the limit of %d bytes", maxShortest) }

// catch runs a part of the compiler, and returns its failure.
func catch(run func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r
		default:
			panic(r)
		}
	}()
	run()
	return nil
}

// members returns the children of an object, and list those of a list. An absent node has none.
func (n *node) members() []*node { return n.container('{', "an object") }
func (n *node) list() []*node    { return n.container('[', "a list") }

func (n *node) container(opener byte, name string) []*node {
	if n == nil {
		return nil
	}
	if n.text[0] != opener {
		n.fail("it must be %s", name)
	}
	return n.children
}

func (n *node) string() string {
	if n.text[0] != '"' {
		n.fail("it must be a string")
	}
	return string(pyjson.Unquote(n.text))
}

// count reads a length.
func (n *node) count() int32 {
	var count uint64
	if pyjson.Unmarshal(n.text, &count) != nil {
		n.fail("it must be a whole number, 0 or more")
	}
	return int32(min(count, unbounded))
}

// resolve returns the node that a $ref points to.
func (n *node) resolve() *node {
	pointer, err := url.PathUnescape(n.string())
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		n.fail("a reference that does not start with #/ is not supported")
	}
	target := n
	for target.parent != nil {
		target = target.parent
	}
	for _, step := range steps[1:] {
		target = target.get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		if target == nil {
			n.fail("%.200q points to nothing", pointer)
		}
	}
	return target
}

// compact returns the value without white space or needless escapes.
func (n *node) compact() string {
	var parts []string
	for _, child := range n.children {
		if n.text[0] == '{' {
			parts = append(parts, quote(child.key)+":"+child.compact())
		} else {
			parts = append(parts, child.compact())
		}
	}
	switch n.text[0] {
	case '{':
		return "{" + strings.Join(parts, ",") + "}"
	case '[':
		return "[" + strings.Join(parts, ",") + "]"
	case '"':
		return quote(n.string())
	}
	return string(n.text)
}

func quote(s string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// A typeSet is a set of JSON Schema's types. Its "number" is integers and fractions together.
type typeSet uint8

const (
	nulls typeSet = 1 << iota
	booleans
	integers
	fractions
	texts
	arrays
	objects

	numbers  = integers | fractions
	allTypes = objects<<1 - 1
)

var typeNames = map[string]typeSet{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers, "string": texts, "array": arrays, "object": objects,
}

// types reads the keyword "type".
func (n *node) types() (set typeSet) {
	names := []*node{n}
	if n.text[0] == '[' {
		names = n.children
	}
	for _, name := range names {
		named, ok := typeNames[name.string()]
		if !ok {
			name.fail("there is no type %.40q", name.string())
		}
		set |= named
	}
	return set
}

// typeOf returns the type of the value itself.
func (n *node) typeOf() typeSet {
	if i := strings.IndexByte(`ntf"[{`, n.text[0]); i >= 0 {
		return []typeSet{nulls, booleans, booleans, texts, arrays, objects}[i]
	}
	if n.number().IsInt() {
		return integers
	}
	return fractions
}
