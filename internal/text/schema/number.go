package schema

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

const (
	integerDigits = 18 // these fit an int64
	floatDigits   = 15 // these survive a float64, so rounding cannot carry a number across a bound
)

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
