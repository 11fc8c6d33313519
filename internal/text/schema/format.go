package schema

import "strings"

const (
	octet = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(?:\.` + octet + `){3}`
	group = `[\da-fA-F]{1,4}`
	ipv6  = `(?:(?:` + group + `:){7}` + group + `|(?:` + group + `:){1,7}:|:(?::` + group + `){1,7}|::` +
		`|(?:` + group + `:){1}(?::` + group + `){1,6}|(?:` + group + `:){2}(?::` + group + `){1,5}` +
		`|(?:` + group + `:){3}(?::` + group + `){1,4}|(?:` + group + `:){4}(?::` + group + `){1,3}` +
		`|(?:` + group + `:){5}(?::` + group + `){1,2}|(?:` + group + `:){6}:` + group + `)`

	label    = `[a-zA-Z\d]+(?:-+[a-zA-Z\d]+)*`
	hostname = `(?:` + label + `\.)*[a-zA-Z][a-zA-Z\d]*(?:-+[a-zA-Z\d]+)*`

	uriCharacter = `(?:[\w.~!$&'()*+,;=:@-]|%[\da-fA-F]{2})`
	uriPath      = `(?:/` + uriCharacter + `*)*`
	uriEnd       = `(?:\?(?:` + uriCharacter + `|[/?])*)?(?:#(?:` + uriCharacter + `|[/?])*)?`
	uriPort      = `(?::(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?`
	uriAuthority = `(?:[\w.~:-]+@)?(?:` + hostname + `|` + ipv4 + `|\[::1\])` + uriPort
	uri          = `(?:[a-z][a-z\d+.-]*://` + uriAuthority + uriPath + `|file:///` + uriCharacter + `*` + uriPath +
		`|(?:mailto|urn|tel|data):` + uriCharacter + `+` + uriPath + `)` + uriEnd
	uriReference = uri + `|/?[\w.~-]+` + uriPath + uriEnd + `|/?` + uriEnd

	// These are RFC 3339's durations, in which no unit may be skipped between two others.
	clockDuration = `T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)`
	duration      = `P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)(?:` + clockDuration + `)?|` + clockDuration + `|\d+W)`

	base64 = `(?:[a-zA-Z\d+/]{4})*(?:[a-zA-Z\d+/][AQgw]==|[a-zA-Z\d+/]{2}[AEIMQUYcgkosw048]=)?`
)

func uuidOfVersion(version string) string {
	return `[\da-f]{8}-[\da-f]{4}-` + version + `[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}`
}

// formatPatterns has the common spellings of each format, which may be fewer than its standard allows.
var formatPatterns = map[string]string{
	"email":         `[\w+-]+(?:['.][\w+-]+)*@(?:` + label + `\.)+[a-zA-Z]{2,}`,
	"hostname":      `(?:[a-zA-Z\d](?:[a-zA-Z\d-]{0,61}[a-zA-Z\d])?\.)*[a-zA-Z](?:[a-zA-Z\d-]{0,61}[a-zA-Z\d])?`,
	"uri":           uri,
	"url":           uri,
	"uri-reference": uriReference,
	"ipv4":          ipv4,
	"ipv6":          ipv6,
	"ip":            ipv4 + "|" + ipv6,
	"ipvanyaddress": ipv4 + "|" + ipv6,
	"duration":      duration,
	"json-pointer":  `(?:/(?:[^~/]|~[01])*)*`,
	"base64":        base64,
	"byte":          base64,
	"uuid1":         uuidOfVersion("1"),
	"uuid3":         uuidOfVersion("3"),
	"uuid4":         uuidOfVersion("4"),
	"uuid5":         uuidOfVersion("5"),
	"uuid7":         uuidOfVersion("7"),
	"password":      `(?s:.*)`,
	"binary":        `(?s:.*)`,
	"path":          `[^\x00]*`,
}

// formatLengths has the formats whose length is bounded.
var formatLengths = map[string]int32{"hostname": 253, "email": 254}

// format returns the strings of a format.
func (c *compiler) format(schema conjunction, keyword *node) automaton {
	name := keyword.string()
	if pattern, ok := formatPatterns[name]; ok {
		return c.search(keyword, "^(?:"+pattern+")$")
	}
	if t := c.formatTerm(name); t != nil {
		return c.automatonOf(keyword, t)
	}
	// zod names many formats of its own, and always says beside the name what it means.
	if !schema.has("pattern") {
		keyword.fail("the format %.40q is not supported", name)
	}
	return anyText
}

// formatTerm compiles the formats that are easier to state as terms. It returns nil for the others.
func (c *compiler) formatTerm(name string) *term {
	switch name {
	case "date":
		return c.date()
	case "time":
		return c.time()
	case "date-time":
		return c.then(c.date(), c.literal("T"), c.time())
	case "uuid":
		digit := c.oneOf("09af")
		if c.lenient { // a call must be able to repeat an id as it was given
			digit = c.oneOf("09afAF")
		}
		hex := func(count int32) *term { return c.repeat(digit, count, count) }
		hyphen := c.literal("-")
		return c.then(hex(8), hyphen, hex(4), hyphen, hex(4), hyphen, hex(4), hyphen, hex(12))
	}
	return nil
}

func (c *compiler) date() *term {
	digit := c.oneOf("09")
	hyphen := c.literal("-")
	fourth := c.either(
		c.words("04 08"),
		c.then(c.words("2 4 6 8"), c.words("0 4 8")),
		c.then(c.words("1 3 5 7 9"), c.words("2 6")))
	leapYear := c.either(c.then(digit, digit, fourth), c.then(fourth, c.literal("00")))
	day := c.either(
		c.then(c.words("01 03 05 07 08 10 12"), hyphen, c.padded("01", "31")),
		c.then(c.words("04 06 09 11"), hyphen, c.padded("01", "30")),
		c.then(c.literal("02-"), c.padded("01", "28")))
	return c.either(c.then(c.padded("0001", "9999"), hyphen, day), c.then(leapYear, c.literal("-02-29")))
}

func (c *compiler) time() *term {
	colon := c.literal(":")
	clock := c.then(c.padded("00", "23"), colon, c.padded("00", "59"))
	fraction := c.optional(c.literal("."), c.repeat(c.oneOf("09"), 1, 6))
	zone := c.either(c.literal("Z"), c.then(c.words("+ -"), clock))
	return c.then(clock, colon, c.padded("00", "59"), fraction, zone)
}

// padded matches the whole numbers from low to high, with their zeros in front.
func (c *compiler) padded(low, high string) *term { return c.digitsBetween(low, high, len(low)) }

// words matches one word of a list.
func (c *compiler) words(list string) (t *term) {
	for word := range strings.FieldsSeq(list) {
		t = c.either(t, c.literal(word))
	}
	return t
}
