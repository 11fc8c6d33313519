package jinja

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A numeral is a number from JSON that is too large for an int or a float64. A template can only print it.
type numeral string

// FromJSON returns the value that Python's json.loads would. All of its text counts as typed, keys included.
func FromJSON(text []byte) (Value, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not valid UTF-8")
	}
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return readValue(d, 0)
}

func readValue(d *json.Decoder, depth int) (Value, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("its nesting is over the limit of %d levels", maxDepth)
	}
	token, err := d.Token()
	switch token := token.(type) {
	case string:
		return Typed(token), nil
	case json.Number:
		return readNumber(token.String()), nil
	case json.Delim:
		items, err := readItems(d, depth+1)
		if err != nil || token == '[' {
			return items, err
		}
		object := new(Dict)
		for i := 0; i < len(items); i += 2 {
			object.put(as[Text](items[i]).s, items[i], items[i+1])
		}
		return object, nil
	}
	return token, err
}

// readItems returns the rest of an array, or an object's keys and values in turn.
func readItems(d *json.Decoder, depth int) (List, error) {
	items := List{}
	for d.More() {
		item, err := readValue(d, depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := d.Token()
	return items, err
}

func readNumber(digits string) Value {
	if n, err := strconv.ParseInt(digits, 10, 32); err == nil {
		return int(n)
	}
	if f, err := strconv.ParseFloat(digits, 64); err == nil && strings.ContainsAny(digits, ".eE") {
		return f
	}
	return numeral(digits)
}
