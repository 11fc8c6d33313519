package schema

import (
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestKeywords(t *testing.T) {
	v := testVocabulary()
	for _, c := range []struct{ schema, valid, invalid string }{
		{`{"type": "integer", "format": "uint8"}`, "0 255", "256 -1 -0"},
		{`{"type": "integer", "format": "int32"}`, "-2147483648 -0 2147483647", "2147483648"},
		{`{"type": "integer", "format": "uint64", "maximum": 5}`, "5", "6 -1"},
		{`{"type": "number", "format": "double"}`, "1e99", `""`},
		{`{"type": "integer", "format": "unix-time"}`, "-1", "0.5"},
		{`{"format": "date", "maxLength": 10}`, `"2024-02-29"`, `"2023-02-29"`},
		{`{"format": "duration"}`, `"P1DT2H" "PT5M" "P2W"`, `"P" "PT" "P1H"`},
		{`{"format": "uri"}`, `"file:///a" "postgres://u:p@db:5432/x" "mailto:a@b.c"`, `"a" "http://a:65536" "http://a/%"`},
		{`{"pattern": "^(ab)+$", "minLength": 3, "maxLength": 7}`, `"abab" "ababab"`, `"ab" "abababab"`},
		{`{"enum": ["a", "bb", 1, 7, null], "minLength": 2, "minimum": 2}`, `"bb" 7 null`, `"a" 1`},
		{`{"allOf": [{"enum": [1, 2]}, {"enum": [2, 3]}]}`, "2", "1 3"},
		{`{"items": [{"type": "null"}], "additionalItems": false}`, "[] [null]", "[1] [null,null]"},
		{`{"items": {"type": "null"}, "additionalItems": false}`, "[null,null]", "[1]"},
		{`{"propertyNames": {"enum": ["a", "b"]}}`, `{"b":1,"a":1}`, `{"c":1} {"a":1,"a":1}`},
		{`{"propertyNames": false}`, "{}", `{"":1}`},
		{`{"propertyNames": {"maxLength": 1}, "properties": {"a": {"type": "null"}, "bb": {}}, "additionalProperties": true}`,
			`{"a":null,"c":1}`, `{"a":1} {"\u0061":1} {"bb":1} {"cc":1}`},
		{`{"patternProperties": {"^a": {"type": "null"}, "b$": {"type": "integer"}}, "additionalProperties": {"type": "boolean"}}`,
			`{"a":null,"b":1,"c":true}`, `{"ab":null} {"ab":1} {"a":true} {"c":1}`},
		{`{"properties": {"a": {"minimum": 1}}, "patternProperties": {"a": {"maximum": 2}}}`, `{"a":1}`, `{"a":0} {"a":3}`},
		{`{"minProperties": 1, "maxProperties": 2}`, `{"a":1} {"a":1,"b":1}`, `{} {"a":1,"b":1,"c":1}`},
		{`{"properties": {"a": {}, "b": {}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}`, `{"a":1} {"b":1}`, "{}"},
		{`{"discriminator": {"propertyName": "k"}, "type": "object", "oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}}]}`,
			`{"k":1} {"k":2}`, "{}"},
	} {
		wantVerdicts(t, testkit.Must(Compile([]byte(c.schema))), v, c.schema, strings.Fields(c.valid), strings.Fields(c.invalid))
	}
}

func TestOneOfNeedsBranchesThatCannotOverlap(t *testing.T) {
	const object, array = `"type": "object", `, `"type": "array", `
	for branches, isApart := range map[string]bool{
		`{"type": "integer"}, {"type": ["array", "null"]}`:                                                    true,
		`{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}`:          true,
		`{"properties": {"a": {}, "b": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}`: false,
		`{"type": "integer"}, {"type": "number"}`:                                                             false,
		`{"type": "null"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}`:                                 false,
		`{"const": "a"}, {"enum": ["b", 1]}, {"type": "string", "minLength": 2}`:                              true,
		`{"const": 1}, {"const": 1.0}`:                                                                        false,
		`{"const": {"a": 1, "b": 2}}, {"const": {"b": 2, "a": 1}}`:                                            false,
		`{"type": "number", "exclusiveMaximum": 0}, {"minimum": 0}`:                                           true,
		`{"type": "number", "maximum": 0}, {"minimum": 0}`:                                                    false,
		`{"maximum": 0}, {"minimum": 1}`:                                                                      false, // any string satisfies both
		`{"type": "string", "pattern": "^a"}, {"pattern": "^b"}`:                                              true,
		`{"type": "string", "pattern": "^a"}, {"pattern": "b$"}`:                                              false,
		`{"type": "string", "pattern": "^\\w$"}, {"const": "é"}`:                                              false,
		`{"type": "string", "format": "date"}, {"format": "uuid"}`:                                            false,
		`{` + array + `"maxItems": 1}, {"minItems": 2}`:                                                       true,
		`{` + array + `"items": {"type": "null"}}, {"items": {"type": "string"}}`:                             false, // []
		`{` + array + `"items": {"type": "null"}}, {"minItems": 1, "items": false}`:                           true,
		`{` + object + `"required": ["a"]}, {"additionalProperties": false}`:                                  true,
		`{` + object + `"required": ["a"]}, {"required": ["b"]}`:                                              false,
		`{` + object + `"properties": {"a": {"const": 1}}}, {"properties": {"a": {"const": 2}}}`:              false,
	} {
		_, err := Compile([]byte(`{"oneOf": [` + branches + `]}`))
		if isApart && err != nil || !isApart && (err == nil || !strings.Contains(err.Error(), "may overlap")) {
			t.Errorf("%s: %v", branches, err)
		}
	}
}
