// Package jinja runs the part of the Jinja language that chat templates use for plain conversations, with the
// settings transformers gives it. Anything else is an error that names it, never a guess. An unknown filter, test
// or method is an error only if it is reached, so a template's branches for tools do no harm.
package jinja

import (
	"fmt"
	"maps"
	"time"
)

// Templates come from untrusted files, so their size, nesting and work are bounded.
const (
	maxSourceBytes = 256 << 10
	maxDepth       = 200
	maxWork        = 1 << 27 // in bytes of values handled
	stepWork       = 64      // the least that a step counts for
)

// A Value is nil, a bool, an int, a Text, a List or a Dict.
type Value = any

// A List is a Python list.
type List []Value

// A Dict is a Python dict with string keys.
type Dict map[string]Value

// A Template is a parsed template. Goroutines may share it.
type Template struct{ body statement }

// Parse compiles source.
func Parse(source string) (t *Template, err error) {
	defer catch(&err)
	if len(source) > maxSourceBytes {
		fail("%d bytes is over the limit of %d", len(source), maxSourceBytes)
	}
	p := parser{tokens: lex(source)}
	body, _ := p.block()
	return &Template{body}, nil
}

// Render runs the template. now is the time that strftime_now gives.
func (t *Template) Render(variables Dict, now time.Time) (text Text, err error) {
	defer catch(&err)
	top := &scope{run: &run{now: now}, variables: globals()}
	maps.Copy(top.variables, variables)
	t.body(top)
	return join(top.output...), nil
}

type run struct {
	now    time.Time
	output []Text
	work   int64
}

func (r *run) charge(bytes int64) {
	if r.work += stepWork + bytes; r.work > maxWork {
		fail("rendering takes too much work")
	}
}

// A scope is the top level or one pass of a loop.
type scope struct {
	*run
	variables Dict
	outer     *scope
}

func (s *scope) lookup(name string) Value {
	for ; s != nil; s = s.outer {
		if v, ok := s.variables[name]; ok {
			return v
		}
	}
	return undefined{}
}

// eval evaluates e and counts the work.
func (s *scope) eval(e expression) Value {
	v := e(s)
	size := 0
	switch v := v.(type) {
	case Text:
		size = len(v.s)
	case List:
		size = 16 * len(v)
	}
	s.charge(int64(size))
	return v
}

// A failure unwinds the parser or the interpreter as far as catch.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// unsupported fails. Its result lets a caller end with a return statement.
func unsupported(what, name string) Value {
	fail("%s %.60q is not supported", what, name)
	return nil
}

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		panic(r)
	}
}
