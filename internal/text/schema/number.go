package schema

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"sort"
	"strconv"
	"strings"
)

const (
	integerDigits = 18 // these fit an int64
	floatDigits   = 15 // these survive a float64, so rounding cannot carry a number across a bound
	callDigits    = 20 // a call must be able to repeat any 64-bit id, and a float as Python prints it
	maxExponent   = 99
)

// integerFormats has the ranges of the formats that schemars and OpenAPI name. An open side is one that callDigits keeps.
var integerFormats = map[string][]bound{
	"int8":    closedRange(math.MinInt8, math.MaxInt8),
	"int16":   closedRange(math.MinInt16, math.MaxInt16),
	"int32":   closedRange(math.MinInt32, math.MaxInt32),
	"int64":   closedRange(math.MinInt64, math.MaxInt64),
	"int":     closedRange(math.MinInt64, math.MaxInt64),
	"uint8":   closedRange(0, math.MaxUint8),
	"uint16":  closedRange(0, math.MaxUint16),
	"uint32":  closedRange(0, math.MaxUint32),
	"uint64":  closedRange(0, math.MaxUint64),
	"uint128": {{value: new(big.Rat)}},
	"uint":    closedRange(0, math.MaxUint64),
}

func closedRange(low int64, high uint64) []bound {
	return []bound{{value: big.NewRat(low, 1)}, {value: new(big.Rat).SetUint64(high), upper: true}}
}

// digits returns the most that a number may have on either side of its point.
func (c *compiler) digits() int32 {
	if c.lenient {
		return callDigits
	}
	return integerDigits
}

// keywordBounds reads minimum and its like.
func (c *compiler) keywordBounds(schema conjunction) (bounds []bound) {
	for _, key := range []string{"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"} {
		c.each(schema, key, func(keyword *node) {
			c.spend(keyword, 5+len(keyword.text))
			bounds = append(bounds, bound{
				value:     keyword.number(),
				upper:     strings.HasSuffix(key, "aximum"),
				exclusive: strings.HasPrefix(key, "exclusive"),
			})
		})
	}
	return bounds
}

// formatBounds reads the range of an integer's format. Any other format says nothing about a number.
func formatBounds(schema conjunction) (bounds []bound) {
	for _, part := range schema.parts {
		if format := part.get("format"); format.isString() && schema.types&fractions == 0 {
			bounds = append(bounds, integerFormats[format.string()]...)
		}
	}
	return bounds
}

func allAdmit(bounds []bound, value *big.Rat) bool {
	return !slices.ContainsFunc(bounds, func(b bound) bool { return !b.admits(value) })
}

// mayHoldNumber reports whether a schema's bounds leave any room between them.
func (c *compiler) mayHoldNumber(schema conjunction) bool {
	bounds := c.keywordBounds(schema)
	c.spend(schema.place, len(bounds)*len(bounds))
	for _, low := range bounds {
		for _, high := range bounds {
			if !low.upper && high.upper && (!low.admits(high.value) || !high.admits(low.value)) {
				return false
			}
		}
	}
	return true
}

func (c *compiler) number(schema conjunction) *term {
	withFraction := schema.types&fractions != 0
	stated := c.keywordBounds(schema)
	bounds := slices.Concat(stated, formatBounds(schema))
	if len(bounds) == 0 {
		return c.anyNumber(withFraction)
	}
	key := fmt.Sprint(withFraction, len(stated), bounds)
	if known, ok := c.numbers[key]; ok {
		return known
	}
	c.spend(schema.place, 250*len(bounds))
	var mirrored []bound
	for _, b := range bounds {
		mirrored = append(mirrored, bound{new(big.Rat).Neg(b.value), !b.upper, b.exclusive})
	}
	// A signed format takes away only what overflows it, and so leaves -0.
	if len(stated) > 0 || !allAdmit(bounds, big.NewRat(-1, 1)) {
		mirrored = append(mirrored, bound{value: new(big.Rat), exclusive: true})
	}
	negative := c.then(c.literal("-"), c.magnitude(mirrored, withFraction))
	c.numbers[key] = c.either(c.magnitude(bounds, withFraction), negative)
	return c.numbers[key]
}

func (c *compiler) anyNumber(withFraction bool) *term {
	digit := c.oneOf("09")
	magnitude := c.either(c.literal("0"), c.then(c.oneOf("19"), c.repeat(digit, 0, c.digits()-1)))
	whole := c.then(c.optional(c.literal("-")), magnitude)
	if !withFraction {
		return whole
	}
	exponent := c.optional(c.oneOf("eeEE"), c.optional(c.oneOf("++--")), c.repeat(digit, 1, 2))
	return c.then(whole, c.optional(c.literal("."), c.repeat(digit, 1, c.digits())), exponent)
}

func (n *node) float() float64 {
	f, err := strconv.ParseFloat(string(n.text), 64)
	if err != nil {
		n.fail("it must be a number that a 64-bit float can hold")
	}
	return f
}

// number reads a number as most validators do: exactly if it is written as an integer, and otherwise as a float64.
func (n *node) number() *big.Rat {
	text := string(n.text)
	f := n.float()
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

func (b bound) String() string { return fmt.Sprint(b.value, b.upper, b.exclusive) }

func (b bound) admits(value *big.Rat) bool {
	order := value.Cmp(b.value)
	if order == 0 {
		return !b.exclusive
	}
	return (order < 0) == b.upper
}

// nearest returns the closest count of units of 1/scale that the bound allows.
func (b bound) nearest(scale *big.Int) *big.Int {
	count, rest := new(big.Int).DivMod(new(big.Int).Mul(b.value.Num(), scale), b.value.Denom(), new(big.Int))
	isExact := rest.Sign() == 0
	switch {
	case !b.upper && (b.exclusive || !isExact):
		return count.Add(count, one)
	case b.upper && b.exclusive && isExact:
		return count.Sub(count, one)
	}
	return count
}

var one = big.NewInt(1)

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// magnitude matches the numbers within bounds that have no sign.
func (c *compiler) magnitude(bounds []bound, withFraction bool) *term {
	if c.lenient && withFraction { // cut off at its e, a call's 1e-05 would be 1
		return c.either(c.fixedPoint(bounds, withFraction), c.scientific(bounds))
	}
	return c.fixedPoint(bounds, withFraction)
}

// fixedPoint matches the magnitudes without an exponent, taking each width of the whole part in turn as a range.
func (c *compiler) fixedPoint(bounds []bound, withFraction bool) *term {
	widest := int(c.digits())
	if withFraction {
		widest = floatDigits
	}
	var choices []*term
	for width := 1; width <= widest; width++ {
		places := 0
		if withFraction {
			places = floatDigits - width
		}
		low := powerOfTen(width + places - 1)
		high := new(big.Int).Sub(powerOfTen(width+places), one)
		if width == 1 {
			low = new(big.Int)
		}
		for _, b := range bounds {
			switch nearest := b.nearest(powerOfTen(places)); {
			case b.upper && nearest.Cmp(high) < 0:
				high = nearest
			case !b.upper && nearest.Cmp(low) > 0:
				low = nearest
			}
		}
		if low.Cmp(high) <= 0 {
			choices = append(choices, c.digitsBetween(fmt.Sprintf("%0*d", width+places, low), fmt.Sprintf("%0*d", width+places, high), width))
		}
	}
	return c.either(choices...)
}

// scientific matches the magnitudes such as 2.5e-05 that are within bounds whatever their digits before the e.
func (c *compiler) scientific(bounds []bound) *term {
	low, high := -maxExponent, maxExponent
	for _, b := range bounds {
		// A bound admits the powers of ten on one side of it.
		edge := sort.Search(2*maxExponent+2, func(i int) bool {
			power, _ := new(big.Rat).SetString(fmt.Sprintf("1e%d", i-maxExponent))
			return b.admits(power) != b.upper
		}) - maxExponent
		if b.upper {
			high = min(high, edge-2) // the digits may round up to the next power
		} else {
			low = max(low, edge)
		}
	}
	negative := c.then(c.literal("-"), c.exponents(max(1, -high), -low))
	positive := c.then(c.optional(c.literal("+")), c.exponents(max(0, low), high))
	fraction := c.optional(c.literal("."), c.repeat(c.oneOf("09"), 1, callDigits))
	return c.then(c.oneOf("19"), fraction, c.oneOf("eeEE"), c.either(negative, positive))
}

// exponents matches the whole numbers from low to high, in one digit or two.
func (c *compiler) exponents(low, high int) *term {
	if low > high {
		return nil
	}
	twoDigits := c.padded(fmt.Sprintf("%02d", low), fmt.Sprintf("%02d", high))
	if low > 9 {
		return twoDigits
	}
	return c.either(twoDigits, c.padded(strconv.Itoa(low), strconv.Itoa(min(high, 9))))
}

// digitsBetween matches the strings of digits from low to high, which have one length. A point comes after the first
// whole digits, and from there on, final zeros may be left out.
func (c *compiler) digitsBetween(low, high string, whole int) *term {
	if low == "" {
		return empty
	}
	zeros := strings.Repeat("0", len(low)-1)
	nines := strings.Repeat("9", len(low)-1)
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
