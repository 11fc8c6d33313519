package schema

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

const (
	maxIndent     = 32
	integerDigits = 18 // these fit an int64
	floatDigits   = 15 // these survive a float64, so rounding cannot carry a number across a bound
)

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

func (c *compiler) number(schema *node, withFraction bool) *term {
	var bounds []bound
	for _, key := range []string{"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"} {
		if n := schema.get(key); n != nil {
			bounds = append(bounds, bound{n.number(), strings.HasSuffix(key, "aximum"), key[0] == 'e'})
		}
	}
	digit := c.oneOf("09")
	if bounds == nil {
		whole := c.then(c.optional(c.literal("-")), c.either(c.literal("0"), c.then(c.oneOf("19"), c.repeat(digit, 0, integerDigits-1))))
		if !withFraction {
			return whole
		}
		exponent := c.optional(c.oneOf("eeEE"), c.optional(c.oneOf("++--")), c.repeat(digit, 1, 2))
		return c.then(whole, c.optional(c.literal("."), c.repeat(digit, 1, integerDigits)), exponent)
	}
	positive := c.magnitude(bounds, withFraction)
	mirrored := []bound{{value: new(big.Rat), exclusive: true}}
	for _, b := range bounds {
		mirrored = append(mirrored, bound{new(big.Rat).Neg(b.value), !b.upper, b.exclusive})
	}
	c.spend(schema, 1000)
	return c.either(positive, c.then(c.literal("-"), c.magnitude(mirrored, withFraction)))
}

// number reads a number as most validators do: exactly if it is written as an integer, and otherwise as a float64.
func (n *node) number() *big.Rat {
	text := string(n.text)
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		n.fail("it must be a number that a 64-bit float can hold")
	}
	if strings.ContainsAny(text, ".eE") {
		text = strconv.FormatFloat(f, 'e', -1, 64)
	}
	exact, _ := new(big.Rat).SetString(text)
	return exact
}

type bound struct {
	value            *big.Rat
	upper, exclusive bool
}

// nearest returns the closest count of units of 1/scale that the bound allows, saturating.
func (b bound) nearest(scale int64) int64 {
	scaled := new(big.Rat).Mul(b.value, big.NewRat(scale, 1))
	floor := new(big.Int).Div(scaled.Num(), scaled.Denom())
	if floor.BitLen() > 62 {
		return int64(floor.Sign()) * math.MaxInt64
	}
	switch {
	case !b.upper && (b.exclusive || !scaled.IsInt()):
		return floor.Int64() + 1
	case b.upper && b.exclusive && scaled.IsInt():
		return floor.Int64() - 1
	}
	return floor.Int64()
}

// magnitude matches the numbers within bounds that have no sign and no exponent, taking each width of the whole part in
// turn as a range of fixed-point numbers.
func (c *compiler) magnitude(bounds []bound, withFraction bool) *term {
	power := func(n int) int64 { return int64(math.Pow10(n)) }
	var choices []*term
	for width := 1; width <= integerDigits && (!withFraction || width <= floatDigits); width++ {
		places := 0
		if withFraction {
			places = floatDigits - width
		}
		low, high := power(width+places-1), power(width+places)-1
		if width == 1 {
			low = 0
		}
		for _, b := range bounds {
			if b.upper {
				high = min(high, b.nearest(power(places)))
			} else {
				low = max(low, b.nearest(power(places)))
			}
		}
		if low <= high {
			choices = append(choices, c.digitsBetween(fmt.Sprintf("%0*d", width+places, low), fmt.Sprintf("%0*d", width+places, high), width))
		}
	}
	return c.either(choices...)
}

// digitsBetween matches the strings of digits from low to high, which have one length. A point comes after the first
// whole digits, and from there on, final zeros may be left out.
func (c *compiler) digitsBetween(low, high string, whole int) *term {
	if low == "" {
		return empty
	}
	zeros, nines := strings.Repeat("0", len(low)-1), strings.Repeat("9", len(low)-1)
	span := func(from, to byte, low, high string) *term {
		if from > to {
			return nil
		}
		return c.then(c.between(from, to), c.digitsBetween(low, high, whole-1))
	}
	var t *term
	switch first, last := low[0], high[0]; {
	case first == last, low[1:] == zeros && high[1:] == nines:
		t = span(first, last, low[1:], high[1:])
	default:
		t = c.either(span(first, first, low[1:], nines), span(first+1, last-1, zeros, nines), span(last, last, zeros, high[1:]))
	}
	if whole == 0 {
		t = c.then(c.literal("."), t)
	}
	if whole <= 0 && low == "0"+zeros {
		t = c.optional(t)
	}
	return t
}
