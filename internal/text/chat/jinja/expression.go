package jinja

import (
	"strconv"
	"strings"
)

// The methods here go from the loosest operator to the tightest.

func constant(v Value) expression { return func(*scope) Value { return v } }

// tuple parses one item, or several with commas between them.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.accept(",") && !p.at(")", "}}", "%}") {
		items = append(items, item())
	}
	return func(s *scope) Value { return tuple(s.evalAll(items)) }
}

func (s *scope) evalAll(items []expression) List {
	s.chargeEach(len(items), itemWork)
	values := make(List, len(items))
	for i, e := range items {
		values[i] = s.eval(e)
	}
	return values
}

func (p *parser) expression() expression {
	defer p.nest()()
	then := p.or()
	if !p.accept("if") {
		return then
	}
	condition, otherwise := p.or(), constant(undefined{})
	if p.accept("else") {
		otherwise = p.expression()
	}
	return func(s *scope) Value {
		if truth(s.eval(condition)) {
			return s.eval(then)
		}
		return s.eval(otherwise)
	}
}

func (p *parser) or() expression  { return p.shortCircuit("or", true, p.and) }
func (p *parser) and() expression { return p.shortCircuit("and", false, p.not) }

func (p *parser) shortCircuit(keyword string, decisive bool, operand func() expression) expression {
	e := operand()
	for p.accept(keyword) {
		left, right := e, operand()
		e = func(s *scope) Value {
			if v := s.eval(left); truth(v) == decisive {
				return v
			}
			return s.eval(right)
		}
	}
	return e
}

func (p *parser) not() expression {
	defer p.nest()()
	if p.accept("not") {
		return negate(p.not())
	}
	return p.comparison()
}

func negate(e expression) expression { return func(s *scope) Value { return !truth(s.eval(e)) } }

// comparison parses a chain such as a < b <= c.
func (p *parser) comparison() expression {
	first := p.sum()
	var operators []string
	var operands []expression
	for p.at("==", "!=", "<", "<=", ">", ">=", "in", "not") {
		operator := p.next().text
		if operator == "not" {
			p.expect("in")
			operator = "not in"
		}
		operators, operands = append(operators, operator), append(operands, p.sum())
	}
	if operators == nil {
		return first
	}
	return func(s *scope) Value {
		left := s.eval(first)
		for i, operator := range operators {
			right := s.eval(operands[i])
			if !s.compare(operator, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func (p *parser) sum() expression           { return p.chain(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.chain(p.product, "~") }
func (p *parser) product() expression       { return p.chain(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression         { return p.chain(p.filtered, "**") }

func (p *parser) chain(operand func() expression, operators ...string) expression {
	e := operand()
	for p.at(operators...) {
		e = binary(p.next().text, e, operand())
	}
	return e
}

func binary(operator string, left, right expression) expression {
	return func(s *scope) Value { return s.operate(operator, s.eval(left), s.eval(right)) }
}

func (p *parser) filtered() expression {
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case !p.accept("is"):
			return e
		case p.accept("not"):
			e = negate(p.test(e))
		default:
			e = p.test(e)
		}
	}
}

func (p *parser) filter(subject expression) expression {
	prepare := p.arguments(p.name())
	return func(s *scope) Value {
		v := s.eval(subject)
		return prepare(s).filter(v)
	}
}

func (p *parser) test(subject expression) expression {
	name := p.name()
	var only expression // an argument without parentheses
	if next := p.tokens[0].kind; p.at("[", "{") || next > dataToken && next < symbolToken && !p.at("and", "or", "if", "else", "is") {
		only = p.postfix()
	}
	prepare := p.arguments(name)
	return func(s *scope) Value {
		v, c := s.eval(subject), prepare(s)
		if only != nil {
			c.args = List{s.eval(only)}
		}
		return c.test(v)
	}
}

func (p *parser) signed() expression {
	defer p.nest()()
	if p.accept("-") {
		operand := p.signed()
		return func(s *scope) Value { return arithmetic("*", -1, s.eval(operand)) }
	}
	if p.accept("+") {
		return binary("+", constant(0), p.signed())
	}
	return p.postfix()
}

func (p *parser) postfix() expression {
	e := p.primary()
	for {
		object := e
		switch {
		case p.accept("["):
			e = p.subscript(object)
		case p.at("("):
			prepare := p.arguments("")
			e = func(s *scope) Value { return callable(s.eval(object)).call(prepare(s)) }
		case !p.accept("."):
			return e
		case p.tokens[0].kind == numberToken:
			index := number(p.next().text)
			e = func(s *scope) Value { return s.item(s.eval(object), index) }
		default:
			name := p.name()
			e = func(s *scope) Value { return s.attribute(s.eval(object), name) }
		}
	}
}

func callable(v Value) *function {
	if missing, ok := v.(undefined); ok {
		unsupported("the function or method", missing.name)
	}
	return as[*function](v)
}

func (p *parser) subscript(object expression) expression {
	bound := func() expression {
		if p.at(":", "]") {
			return constant(nil)
		}
		return p.expression()
	}
	start := bound()
	if p.accept("]") {
		return func(s *scope) Value { return s.item(s.eval(object), s.eval(start)) }
	}
	p.expect(":")
	stop, step := bound(), constant(nil)
	if p.accept(":") {
		step = bound()
	}
	p.expect("]")
	return func(s *scope) Value {
		return s.slice(s.eval(object), s.eval(start), s.eval(stop), s.eval(step))
	}
}

// arguments parses the arguments, if any, of a function, filter, test or method, and returns what evaluates them.
func (p *parser) arguments(name string) func(*scope) *call {
	var positional, values []expression
	var keywords []Value
	if p.accept("(") {
		p.commaList(")", func() {
			switch {
			case p.at("*", "**"):
				unsupported("unpacking arguments with", p.next().text)
			case p.tokens[0].kind == nameToken && p.tokens[1] == (token{symbolToken, "="}):
				keywords = append(keywords, Literal(p.name()))
				p.next()
				values = append(values, p.expression())
			default:
				positional = append(positional, p.expression())
			}
		})
	}
	return func(s *scope) *call {
		s.charge(2 * stepWork)
		c := &call{s.run, name, s.evalAll(positional), new(Dict)}
		for i, value := range values {
			s.put(c.keywords, keywords[i], s.eval(value))
		}
		return c
	}
}

func (p *parser) commaList(end string, element func()) {
	for !p.accept(end) {
		element()
		if !p.at(end) {
			p.expect(",")
		}
	}
}

func (p *parser) primary() expression {
	switch t := p.next(); {
	case t.kind == stringToken:
		parts := []string{t.text}
		for p.tokens[0].kind == stringToken {
			parts = append(parts, p.next().text)
		}
		return constant(Literal(strings.Join(parts, "")))
	case t.kind == numberToken:
		return constant(number(t.text))
	case t.kind == nameToken:
		return variable(t.text)
	case t.text == "(" && p.accept(")"):
		return constant(tuple{})
	case t.text == "(":
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case t.text == "[":
		var items []expression
		p.commaList("]", func() { items = append(items, p.expression()) })
		return func(s *scope) Value { return s.evalAll(items) }
	case t.text == "{":
		return p.dict()
	default:
		fail("found %.20q in place of a value", t.text)
		return nil
	}
}

func number(digits string) Value {
	n, _ := strconv.ParseFloat(strings.ReplaceAll(digits, "_", ""), 64) // too large a number is infinite
	if strings.ContainsAny(digits, ".eE") {
		return finite(n)
	}
	return whole(n)
}

func (p *parser) dict() expression {
	var keys, values []expression
	p.commaList("}", func() {
		keys = append(keys, p.expression())
		p.expect(":")
		values = append(values, p.expression())
	})
	return func(s *scope) Value {
		d := new(Dict)
		for i, key := range keys {
			s.put(d, s.eval(key), s.eval(values[i]))
		}
		return d
	}
}

func variable(name string) expression {
	switch name {
	case "true", "True":
		return constant(true)
	case "false", "False":
		return constant(false)
	case "none", "None":
		return constant(nil)
	}
	return func(s *scope) Value { return s.lookup(name) }
}
