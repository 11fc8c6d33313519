package schema

import "errors"

const (
	maxNesting  = 32       // of arrays and objects in a value
	maxShortest = 16 << 10 // bytes in the shortest value of any part
	maxTerms    = 200_000
	maxWork     = 3_000_000 // in units of about one look-up of a term
)

// errTooComplex is the one failure that leaving out a keyword does not cure.
var errTooComplex = errors.New("the schema is too complex")

// A compiler turns schemas into terms.
type compiler struct {
	terms
	automata
	space, comma, character *term

	// lenient leaves out what cannot be enforced, instead of failing. It is for the schemas of tools.
	lenient bool
	// freeLevels is how many of the deepest levels of nesting take any value, whatever the schema says.
	freeLevels int
	termLimit  int
	workLimit  int

	expanded  map[*node]conjunction
	expanding map[*node]bool
	serials   map[*node]uint32
	compiled  map[taskKey]*term
	texts     map[taskKey]*term // strings, which are the same at every level
	numbers   map[string]*term  // by their bounds
	classes   map[classKey]*term
	enums     map[*node]*enum
	exclusive map[taskKey]conjunction // see keepApart

	// rivals are the branches of anyOf that a matcher may have to follow beside an earlier one, through a whole string.
	// Its work for each token grows with their number.
	rivals      map[taskKey]bool
	rivalWeight int

	parameters []parameter // those of the XML call being compiled
}

func newCompiler() *compiler {
	c := &compiler{
		terms:     newTerms(),
		automata:  automata{searches: make(map[searchKey]search)},
		termLimit: maxTerms,
		workLimit: maxWork,
		expanded:  make(map[*node]conjunction),
		expanding: make(map[*node]bool),
		serials:   make(map[*node]uint32),
		compiled:  make(map[taskKey]*term),
		texts:     make(map[taskKey]*term),
		numbers:   make(map[string]*term),
		classes:   make(map[classKey]*term),
		enums:     make(map[*node]*enum),
		exclusive: make(map[taskKey]conjunction),
		rivals:    make(map[taskKey]bool),
	}
	c.setCommonTerms()
	return c
}

// A task is a value to compile, with the levels of nesting that it may still use.
// Counting those down is what unrolls a recursive schema.
type task struct {
	conjunction
	levels int
	form   form
}

// A form is a way to write a value. Whatever is inside an array or an object is JSON.
type form uint8

const (
	asJSON        form = iota
	asBare             // in an XML call: a string has no quotes or escapes, and Python's words may stand for JSON's
	asBareNonText      // the same without the strings
	asParameters       // the object that is an XML call's arguments
)

type taskKey struct {
	identity string
	levels   int
	form     form
}

// child compiles an item or a property of t's value.
func (c *compiler) child(t task, schema conjunction, f form) *term {
	if t.levels <= c.freeLevels {
		schema = anything
	}
	return c.compile(task{schema, t.levels - 1, f})
}

func (c *compiler) compile(t task) *term {
	c.spend(t.place, 1)
	key := taskKey{c.identity(t.conjunction), t.levels, t.form}
	result, known := c.compiled[key]
	if known && t.form != asParameters { // which are listed as they are compiled
		return result
	}
	c.spend(t.place, 10)
	switch {
	case len(t.choices) > 0:
		result = c.choice(t)
	case t.hasConstants():
		result = c.constants(t)
	default:
		t.types = c.likelyTypes(t.conjunction)
		result = c.ofTypes(t)
	}
	if result != nil && result.shortest > maxShortest {
		t.place.failTooLong()
	}
	c.compiled[key] = result
	return result
}

func (c *compiler) ofTypes(t task) *term {
	var choices []*term
	if t.types&nulls != 0 {
		choices = append(choices, c.word("null", t.form))
	}
	if t.types&booleans != 0 {
		choices = append(choices, c.word("true", t.form), c.word("false", t.form))
	}
	if t.types&integers != 0 {
		choices = append(choices, c.number(t.conjunction))
	}
	if t.types&texts != 0 && t.form != asBareNonText {
		choices = append(choices, c.text(t.conjunction, t.form))
	}
	if t.types&arrays != 0 && t.levels > 0 {
		choices = append(choices, c.array(t))
	}
	if t.types&objects != 0 && t.levels > 0 {
		choices = append(choices, c.object(t))
	}
	return c.either(choices...)
}

func (c *compiler) spend(at *node, work int) {
	c.work += work
	if len(c.made) > c.termLimit || c.work > c.workLimit {
		at.fail("%w", errTooComplex)
	}
}

// enforce runs the code that reads a keyword. If that fails, a lenient compiler goes on and reports false.
func (c *compiler) enforce(read func()) bool {
	if !c.lenient {
		read()
		return true
	}
	err := catch(read)
	if errors.Is(err, errTooComplex) {
		panic(err)
	}
	if err != nil {
		c.spend(anything.place, 20)
	}
	return err == nil
}

// each reads a keyword in every part that has it.
func (c *compiler) each(schema conjunction, key string, read func(keyword *node)) {
	for _, part := range schema.parts {
		keyword := part.get(key)
		if keyword == nil {
			continue
		}
		if len(keyword.children) == 0 { // reading a number or a string takes as long as it is
			c.spend(keyword, 1+len(keyword.text)/8)
		}
		c.enforce(func() { read(keyword) })
	}
}

// A size bounds a count of characters, items or properties.
type size struct{ least, most int32 }

// size reads a pair of keywords such as minLength and maxLength.
func (c *compiler) size(schema conjunction, noun string) size {
	s := size{0, unbounded}
	c.each(schema, "min"+noun, func(keyword *node) {
		if keyword.count() > maxShortest {
			keyword.parent.failTooLong()
		}
		s.least = max(s.least, keyword.count())
	})
	c.each(schema, "max"+noun, func(keyword *node) { s.most = min(s.most, keyword.count()) })
	return s
}
