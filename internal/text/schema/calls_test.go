package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

var testTools = []Tool{
	{"weather", []byte(`{"properties": {"city": {"type": "string"}, "days": {"type": "integer", "maximum": 9}}, "required": ["city"]}`)},
	{"now", nil},
	{"note", []byte(`{"$ref": "#/$defs/note", "$defs": {"zip": {"type": "string", "pattern": "^\\d{5}$"}, "note": {"properties": {
		"zip": {"$ref": "#/$defs/zip"}, "colour": {"enum": ["red", 1, null]}, "urgent": {"type": "boolean"},
		"title": {"anyOf": [{"type": "string", "maxLength": 4}, {"type": "null"}]},
		"where": {"properties": {"x": {"type": "number"}, "y": {"type": "boolean"}}, "required": ["x", "y"]}},
		"additionalProperties": {"type": "integer"}}}}`)},
}

func xmlCall(name string, keysAndValues ...string) string {
	call := "<tool_call>\n<function=" + name + ">\n"
	for i := 0; i < len(keysAndValues); i += 2 {
		call += "<parameter=" + keysAndValues[i] + ">\n" + keysAndValues[i+1] + "\n</parameter>\n"
	}
	return call + "</function>\n</tool_call>"
}

func jsonCall(name, arguments string) string {
	return "<tool_call>\n" + `{"name": "` + name + `", "arguments": ` + arguments + "}\n</tool_call>"
}

func TestCallSyntaxes(t *testing.T) {
	now := jsonCall("now", "{}")
	cases := map[CallSyntax]struct{ valid, invalid []string }{
		TaggedJSON: {
			valid: []string{
				"\n\n" + now + "\n" + jsonCall("weather", `{"city": "Zürich"}`) + "\n",
				jsonCall("weather", `{"days": 2, "city": ""}`),
				jsonCall("note", `{"more": 1, "where": {"y": true, "x": 1.5}, "zip": "90210"}`),
			},
			invalid: []string{
				"", now + "Done.", strings.TrimSuffix(now, ">"), jsonCall("later", "{}"), jsonCall("now", `{"a": 1}`),
				jsonCall("weather", `{"days": 2}`), jsonCall("weather", `{"city": "", "days": 10}`),
				jsonCall("weather", `{"city": "", "city": ""}`), jsonCall("note", `{"zip": 90210}`), jsonCall("note", `{"urgent": True}`),
			},
		},
		TaggedXML: {
			valid: []string{
				xmlCall("now") + "\n" + xmlCall("weather", "days", "-2", "city", ""),
				xmlCall("weather", "city", "<p>\n</p>\n</parameters>\n\t\"\\\n"),
				xmlCall("note", "urgent", "True", "colour", "red", "zip", "90210", "more", "1", "where", `{"x": 1, "y": false}`),
				xmlCall("note", "urgent", "false", "colour", "None", "title", "éé\né"),
			},
			invalid: []string{
				xmlCall("weather"), xmlCall("now", "a", "1"), xmlCall("weather", "city", "a\n</parameter>b"),
				xmlCall("weather", "city", "a", "city", "b"), xmlCall("weather", "city", "\xff"), xmlCall("weather", "city", "</parameter>b"),
				xmlCall("note", "zip", "9021"), xmlCall("note", "colour", `"red"`), xmlCall("note", "title", "hello"),
				xmlCall("note", "more", "x"), xmlCall("note", "a>b", "1"), xmlCall("note", "urgent", "1"),
				xmlCall("note", "where", `{"x": 1, "y": False}`),
			},
		},
		BareJSON: {
			valid:   []string{`{"name": "now", "parameters": {}}`, `{"type": "function", "name": "weather", "parameters": {"city": "a"}}`},
			invalid: []string{`{"name": "now", "arguments": {}}`, strings.Repeat(`{"name": "now", "parameters": {}}`, 2)},
		},
		TaggedArray: {
			valid: []string{
				"<tool_call>\n[\n  {\"name\": \"now\", \"arguments\": {}},\n  {\"name\": \"note\", \"arguments\": {}}\n]\n</tool_call>",
			},
			invalid: []string{now, "<tool_call>\n[]\n</tool_call>"},
		},
	}
	v := testVocabulary()
	for syntax, c := range cases {
		wantVerdicts(t, testkit.Must(CompileCalls(syntax, testTools)), v, fmt.Sprint("syntax ", syntax), c.valid, c.invalid)
	}
}

func TestXMLValuesAreTypedByTheSchema(t *testing.T) {
	calls := testkit.Must(CompileCalls(TaggedXML, append([]Tool{{"any", []byte("{}")}}, testTools...)))
	for _, c := range []struct {
		tool, key, value, want string
		isText                 bool
	}{
		{"note", "zip", "90210", `"90210"`, true},
		{"weather", "city", "None", `"None"`, true},
		{"weather", "days", "-2", "-2", false},
		{"note", "more", "90210", "90210", false},
		{"note", "urgent", "True", "true", false},
		{"note", "title", "None", "null", false},
		{"note", "title", "True", `"True"`, false},
		{"note", "colour", "1", "1", false},
		{"note", "colour", "red", `"red"`, false},
		{"any", "k", `[1, "<a>"]`, `[1, "<a>"]`, false},
		{"any", "k", "[1,\n", `"[1,\n"`, false},
	} {
		got := calls.JSON(c.tool, c.key, c.value)
		isText := calls.IsText(c.tool, c.key)
		if got != c.want || isText != c.isText {
			t.Errorf("%+v: got %s and %t", c, got, isText)
		}
	}
}

// Each schema has a fault, and beside it a demand for short strings that must still hold.
func TestAKeywordThatCannotBeEnforcedIsLeftOutAlone(t *testing.T) {
	v := testVocabulary()
	for _, fault := range []string{
		`"pattern": "^(?!x)"`, `"pattern": "("`, `"pattern": 1`, `"pattern": "a.{40}$"`, `"format": "colour"`, `"format": []`,
		`"not": {"const": "x"}`, `"if": {}`, `"minLength": -1`, `"minLength": 99999`, `"enum": "ab"`, `"required": true`,
		`"$ref": "other.json"`, `"$ref": "#/nowhere"`, `"$ref": "#/properties/k"`, `"allOf": {}`, `"anyOf": [7]`,
		`"oneOf": [{}, {}]`, `"anyOf": [` + strings.Repeat(`{"minLength": 0},`, 2*maxRivals) + `{}]`,
	} {
		schema := `{"properties": {"k": {"type": "string", "maxLength": 2, ` + fault + `}}, "required": ["k"]}`
		tools := []Tool{{"f", []byte(schema)}}
		wantVerdicts(t, testkit.Must(CompileCalls(TaggedJSON, tools)), v, fault,
			[]string{jsonCall("f", `{"k": "ab"}`)},
			[]string{jsonCall("f", `{"k": "abc"}`), jsonCall("f", `{"k": 1}`), jsonCall("f", "{}")})
		wantVerdicts(t, testkit.Must(CompileCalls(TaggedXML, tools)), v, fault,
			[]string{xmlCall("f", "k", "ab")},
			[]string{xmlCall("f", "k", "abc"), xmlCall("f")})
	}
}

func TestAlternativeArgumentsInXML(t *testing.T) {
	const branch = `{"properties": {"k": {"const": "%d"}, "n": {"maximum": %[1]d}}, "required": ["k", "n"]}`
	calls := testkit.Must(CompileCalls(TaggedXML, []Tool{{"f", []byte(`{"oneOf": [` + fmt.Sprintf(branch, 1) + "," + fmt.Sprintf(branch, 2) + `]}`)}}))
	wantVerdicts(t, calls, testVocabulary(), "oneOf", []string{xmlCall("f", "n", "2", "k", "2")}, []string{xmlCall("f", "n", "2", "k", "1")})
}

func TestOddToolsCanStillBeCalled(t *testing.T) {
	v := testVocabulary()
	for schema, arguments := range map[string]string{
		`{"type": "string"}`:                                                     `{"a": 1}`,
		`{"properties": {"a": false}, "required": ["a"]}`:                        `{"a": 1}`,
		`{"properties": {"a": {"type": "int"}}}`:                                 `{"a": 1}`,
		`{"properties": {"a": {"type": "string", "nullable": true}}}`:            `{"a": null}`,
		`{"properties": {"a": {"minimum": 0, "exclusiveMinimum": true}}}`:        `{"a": 1}`,
		`{"properties": {"a": {"format": "uuid"}}}`:                              `{"a": "123E4567-E89B-42D3-A456-426614174000"}`,
		`{"properties": {"a": {"type": "object", "properties": {}}}}`:            `{"a": {"b": 1}}`,
		`{"patternProperties": {"^(?!x)": true}, "additionalProperties": false}`: `{"a": 1}`,
	} {
		calls := testkit.Must(CompileCalls(TaggedJSON, []Tool{{"f", []byte(schema)}}))
		wantVerdicts(t, calls, v, schema, []string{jsonCall("f", arguments)}, []string{jsonCall("f", "1")})
	}
}

// A number that is cut short is still a number, so the tool would get another value and no error.
func TestCallsKeepNumbersWhole(t *testing.T) {
	v := testVocabulary()
	for schema, c := range map[string]struct{ valid, invalid string }{
		`"type": "integer"`:                       {"18446744073709551615 -9223372036854775808", "1.5"},
		`"type": "integer", "minimum": 1`:         {"1234567890123456789", "0 1e3"},
		`"type": "integer", "format": "uint64"`:   {"18446744073709551615", "18446744073709551616 -1"},
		`"type": "integer", "format": "int64"`:    {"9223372036854775807 -9223372036854775808", "9223372036854775808 -9223372036854775809"},
		`"type": "number"`:                        {"0.00012345678901234567", "1e100"},
		`"exclusiveMinimum": 0`:                   {"1e-05 2.5E-7 1e+20 6.02e23 1e-99 1e99", "0e1 -1e-05"},
		`"minimum": 1e-4, "maximum": 1`:           {"1e-4 9.9e-01", "9e-5 2e0 1e1"},
		`"minimum": -1e3, "exclusiveMaximum": -1`: {"-1e1 -9.5e2", "-1e0 -2e3 1e1"},
	} {
		calls := testkit.Must(CompileCalls(TaggedJSON, []Tool{{"f", []byte(`{"properties": {"k": {` + schema + `}}}`)}}))
		inCalls := func(numbers string) (texts []string) {
			for number := range strings.FieldsSeq(numbers) {
				texts = append(texts, jsonCall("f", `{"k": `+number+"}"))
			}
			return texts
		}
		wantVerdicts(t, calls, v, schema, inCalls(c.valid), inCalls(c.invalid))
	}
}

func TestAToolThatIsTooComplexKeepsItsOuterLevels(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles a very large schema")
	}
	var properties []string
	for i := range 3000 {
		properties = append(properties, fmt.Sprintf(`"%d": {"$ref": "#"}`, i))
	}
	huge := Tool{"huge", []byte(`{"properties": {` + strings.Join(properties, ",") + `}}`)}
	calls := testkit.Must(CompileCalls(TaggedJSON, []Tool{huge, testTools[0]}))
	wantVerdicts(t, calls, testVocabulary(), "huge",
		[]string{jsonCall("huge", `{"7": {"8": {"9": {"1": {"2": {}}}}}}`), jsonCall("weather", `{"city": ""}`)},
		[]string{jsonCall("huge", `{"7": 1}`), jsonCall("weather", "{}")})
}

// Each pattern has to be told from all the others, and leaving one out must count as work too.
func TestManyPatternsForNamesEndInTime(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles a very large schema")
	}
	var rules []string
	for i := range 8000 {
		rules = append(rules, fmt.Sprintf(`"^%d$": {}`, i))
	}
	schema := []byte(`{"patternProperties": {` + strings.Join(rules, ",") + `}}`)
	calls := testkit.Must(CompileCalls(TaggedJSON, []Tool{{"f", schema}}))
	wantVerdicts(t, calls, testVocabulary(), "patterns", []string{jsonCall("f", `{"7": 1}`)}, nil)
}

func TestBadToolsAreNamed(t *testing.T) {
	padded := Tool{"f", []byte(`{"title": "` + strings.Repeat("a", MaxBytes-20) + `"}`)}
	fine := testTools[0]
	for _, c := range []struct {
		tools []Tool
		want  string
	}{
		{[]Tool{fine, {"f", []byte("{")}}, "ends early"},
		{[]Tool{fine, {"f", []byte("[]")}}, "must be an object"},
		{[]Tool{fine, {"f", []byte(`{"title": "` + strings.Repeat("a", MaxBytes) + `"}`)}}, "over the limit"},
		{[]Tool{padded, padded, padded, padded, padded, padded, padded, padded, padded}, "in all"},
		{make([]Tool, maxTools+1), "tools is over the limit"},
	} {
		_, err := CompileCalls(TaggedJSON, c.tools)
		testkit.WantError(t, err, c.want)
		if fault := new(ToolError); !errors.As(err, &fault) || fault.Index != len(c.tools)-1 {
			t.Errorf("%v does not name the last tool", err)
		}
	}
}

func TestACallIsNotSteeredToItsEnd(t *testing.T) {
	m := testkit.Must(CompileCalls(TaggedJSON, testTools)).Start(testVocabulary())
	m.AcceptText([]byte(`<tool_call>{"name": "weather", "arguments": {"city": "Llanfair`))
	if m.Complete() || m.Pressed(math.MaxInt) || !m.Admits([]byte(strings.Repeat("pwll", 999))) {
		t.Error("the string cannot go on")
	}
}

var (
	firstJSONCall = regexp.MustCompile(`^\s*<tool_call>\s*`)
	xmlParameter  = regexp.MustCompile(`(?s)<parameter=([^>]*)>\n(?:(.*?)\n)??</parameter>\n`)
)

// writeArguments plays a random model, and reads its first call of the tool f without the grammar's help.
func writeArguments(t *testing.T, syntax CallSyntax, calls *Calls, rng *rand.Rand) []byte {
	text, complete := generate(calls, testVocabulary(), rng, int(calls.root.shortest)+rng.IntN(100))
	if !complete {
		t.Fatalf("wrote %q", text)
	}
	if syntax == TaggedJSON {
		var call struct{ Arguments json.RawMessage }
		testkit.Check(t, json.NewDecoder(strings.NewReader(firstJSONCall.ReplaceAllString(string(text), ""))).Decode(&call))
		return call.Arguments
	}
	first, _, _ := strings.Cut(string(text), "</function>")
	arguments := make(map[string]json.RawMessage)
	for _, found := range xmlParameter.FindAllStringSubmatch(first, -1) {
		arguments[found[1]] = json.RawMessage(calls.JSON("f", found[1], found[2]))
	}
	return testkit.Must(json.Marshal(arguments))
}

func TestARandomModelWritesValidCalls(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	var written []sample
	for _, r := range recordings(t) {
		if _, err := Compile(r.Schema); err != nil {
			continue
		}
		// The recorded schema is tried as the arguments, and if it refers to no place in itself, as one of them.
		schema := []byte(r.Schema)
		if !strings.Contains(string(schema), "$ref") {
			schema = fmt.Appendf(nil, `{"$schema": %q, "properties": {"k": %s}, "required": ["k"]}`, r.draft(), schema)
		} else if !strings.HasPrefix(strings.Join(r.Valid, ""), "{") || strings.Contains(string(schema), "discriminator") {
			continue
		}
		for _, syntax := range []CallSyntax{TaggedJSON, TaggedXML} {
			calls := testkit.Must(CompileCalls(syntax, []Tool{{"f", schema}}))
			written = append(written, sample{schema, string(writeArguments(t, syntax, calls, rng))})
		}
	}
	validate(t, written)
}

func FuzzCompileCalls(f *testing.F) {
	for _, tool := range testTools {
		f.Add(tool.Parameters, uint64(0))
	}
	for text := range refusals {
		f.Add([]byte(`{"properties": {"k": `+text+`}}`), uint64(1))
	}
	f.Fuzz(func(t *testing.T, schema []byte, seed uint64) {
		syntax := []CallSyntax{TaggedJSON, TaggedXML}[seed%2]
		calls, err := CompileCalls(syntax, []Tool{{"f", schema}})
		isSmallObject := json.Valid(schema) && utf8.Valid(schema) && schema[0] == '{' && len(schema) < 128
		if err != nil && isSmallObject {
			t.Fatal(err)
		}
		if err == nil && calls.root.shortest < 300 {
			writeArguments(t, syntax, calls, rand.New(rand.NewPCG(seed, 0)))
		}
	})
}
