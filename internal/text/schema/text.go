package schema

import "strings"

const maxIndent = 32

// setCommonTerms makes the terms that every schema uses.
func (c *compiler) setCommonTerms() {
	c.space = c.either(empty, c.literal(" "), c.then(c.literal("\n"), c.repeat(c.oneOf("  \t\t"), 0, maxIndent)))
	c.comma = c.then(c.literal(","), c.space)

	hex, d := c.oneOf("09afAF"), c.oneOf("ddDD")
	unit := func(first, second *term) *term { return c.then(first, second, hex, hex) }
	scalar := c.either(unit(c.oneOf("09acACefEF"), hex), unit(d, c.oneOf("07")))
	surrogates := c.then(unit(d, c.oneOf("89abAB")), c.literal(`\u`), unit(d, c.oneOf("cfCF")))
	escape := c.then(c.literal(`\`), c.either(c.oneOf(`""\\//bbffnnrrtt`), c.then(c.literal("u"), c.either(scalar, surrogates))))
	c.character = c.either(c.oneOf(" !#[]\x7f"), escape, c.beyondASCII())
}

// beyondASCII matches one character of well-formed UTF-8 (the Unicode Standard, table 3-7).
func (c *compiler) beyondASCII() *term {
	more := c.between(0x80, 0xBF)
	return c.either(
		c.then(c.between(0xC2, 0xDF), more),
		c.then(c.literal("\xE0"), c.between(0xA0, 0xBF), more),
		c.then(c.oneOf("\xE1\xEC\xEE\xEF"), more, more),
		c.then(c.literal("\xED"), c.between(0x80, 0x9F), more),
		c.then(c.literal("\xF0"), c.between(0x90, 0xBF), more, more),
		c.then(c.between(0xF1, 0xF3), more, more, more),
		c.then(c.literal("\xF4"), c.between(0x80, 0x8F), more, more))
}

func (c *compiler) text(schema *node) *term {
	least, most := schema.get("minLength"), schema.get("maxLength")
	contents := c.repeat(c.character, least.count(0), most.count(unbounded))
	if format := schema.get("format"); format != nil {
		if least != nil || most != nil {
			format.fail("a format beside minLength or maxLength is not supported")
		}
		contents = c.format(format)
	}
	return c.then(c.literal(`"`), contents, c.literal(`"`))
}

func (c *compiler) format(name *node) *term {
	digit, hyphen, colon := c.oneOf("09"), c.literal("-"), c.literal(":")
	span := func(low, high string) *term { return c.digitsBetween(low, high, len(low)) }
	words := func(list string) (t *term) {
		for word := range strings.FieldsSeq(list) {
			t = c.either(t, c.literal(word))
		}
		return t
	}
	fourth := c.either(words("04 08"), c.then(words("2 4 6 8"), words("0 4 8")), c.then(words("1 3 5 7 9"), words("2 6")))
	leapYear := c.either(c.then(digit, digit, fourth), c.then(fourth, c.literal("00")))
	day := c.either(
		c.then(words("01 03 05 07 08 10 12"), hyphen, span("01", "31")),
		c.then(words("04 06 09 11"), hyphen, span("01", "30")),
		c.then(c.literal("02-"), span("01", "28")))
	date := c.either(c.then(span("0001", "9999"), hyphen, day), c.then(leapYear, c.literal("-02-29")))

	clock := c.then(span("00", "23"), colon, span("00", "59"))
	zone := c.either(c.literal("Z"), c.then(words("+ -"), clock))
	time := c.then(clock, colon, span("00", "59"), c.optional(c.literal("."), c.repeat(digit, 1, 6)), zone)

	switch name.string() {
	case "date":
		return date
	case "time":
		return time
	case "date-time":
		return c.then(date, c.literal("T"), time)
	case "uuid":
		hex := func(count int32) *term { return c.repeat(c.oneOf("09af"), count, count) }
		return c.then(hex(8), hyphen, hex(4), hyphen, hex(4), hyphen, hex(4), hyphen, hex(12))
	}
	name.fail("the format %.40q is not supported", name.string())
	return nil
}
