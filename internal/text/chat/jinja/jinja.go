// Package jinja runs the part of the Jinja language that chat templates use, with the settings that transformers gives
// it. Anything else is an error that names it, never a guess. An unknown filter, test or method is an error only if it
// is reached.
package jinja

import (
	"fmt"
	"io"
	"maps"
	"time"
)

// Templates come from untrusted files, so their size, nesting and work are bounded.
const (
	maxSourceBytes = 256 << 10
	maxNameBytes   = 128
	maxDepth       = 200  // of the source
	maxRunDepth    = 2000 // of blocks, expressions, macro calls and values together

	// Work is counted in bytes read or written. A longer conversation earns more, since templates that look at every
	// pair of messages, or copy their whole output for each, are common.
	baseWork, maxWork = 32 << 20, 1 << 30
	workPerInputByte  = 512
	workPerInputItem  = 32 << 10

	stepWork = 8  // evaluating one expression
	itemWork = 64 // one item of a list or a dict, with what it points to
)

// A Template is a parsed template. Goroutines may share it.
type Template struct{ body statement }

// Parse compiles source. The error for one that is cut short matches io.ErrUnexpectedEOF.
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
func (t *Template) Render(variables map[string]Value, now time.Time) (text Text, err error) {
	defer catch(&err)
	r := &run{now: now, workLeft: baseWork}
	for _, v := range variables {
		r.workLeft += earnings(v)
	}
	r.workLeft = min(r.workLeft, maxWork)
	top := &scope{run: r, variables: globals()}
	maps.Copy(top.variables, variables)
	return top.capture(t.body), nil
}

// earnings is the work that an input allows.
func earnings(v Value) (work int64) {
	switch v := v.(type) {
	case Text:
		return workPerInputByte * int64(len(v.s))
	case *Dict:
		for _, item := range v.values {
			work += earnings(item)
		}
	case List:
		for _, item := range v {
			work += workPerInputItem + earnings(item)
		}
	}
	return work
}

type run struct {
	now      time.Time
	output   *builder
	jump     string // "break" or "continue", on its way out to the loop
	workLeft int64
	depth    int
}

// charge pays for work before it is done.
func (r *run) charge(bytes int) { r.chargeEach(1, bytes) }

func (r *run) chargeEach(count, bytes int) {
	if r.workLeft -= int64(count) * int64(bytes); r.workLeft < 0 {
		fail("rendering takes too much work")
	}
}

// enter counts a step that recurses. Its caller must leave afterwards.
func (r *run) enter() {
	r.charge(stepWork)
	if r.depth++; r.depth > maxRunDepth {
		fail("nesting is too deep")
	}
}

func (r *run) leave() { r.depth-- }

// A scope is the top level, one pass of a loop, or one call of a macro.
type scope struct {
	*run
	variables map[string]Value
	outer     *scope
}

func (s *scope) inner() *scope {
	s.charge(itemWork)
	return &scope{run: s.run, outer: s}
}

func (s *scope) set(name string, v Value) {
	if s.variables == nil {
		s.variables = make(map[string]Value)
	}
	s.charge(2 * stepWork)
	s.variables[name] = v
}

func (s *scope) lookup(name string) Value {
	for ; s != nil; s = s.outer {
		if v, ok := s.variables[name]; ok {
			return v
		}
		s.charge(1)
	}
	return undefined{name}
}

func (s *scope) eval(e expression) Value {
	s.enter()
	v := e(s)
	s.leave()
	return v
}

// capture runs body and returns what it writes.
func (s *scope) capture(body statement) Text {
	outer := s.output
	s.output = s.builder()
	body(s)
	text := s.output.text()
	s.output = outer
	return text
}

// A failure unwinds the parser or the interpreter as far as catch.
type failure struct{ error }

// fail never returns. Its result lets a caller end with a return statement.
func fail(format string, args ...any) Value { panic(failure{fmt.Errorf(format, args...)}) }

func unsupported(what, name string) Value { return fail("%s %.60q is not supported", what, name) }

func endsInside(what string) { fail("the template ends inside %s: %w", what, io.ErrUnexpectedEOF) }

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case failure:
		*err = r.error
	default:
		panic(r)
	}
}
