package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// maxDepth bounds the nesting of JSON. Real files stay under ten levels.
const maxDepth = 64

// Members calls visit for each member of the JSON object in text, in order and
// duplicates included. A byte-order mark is skipped.
func Members(text []byte, visit func(key string, value json.RawMessage) error) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if !utf8.Valid(text) {
		return errors.New("the JSON is not UTF-8; save it in that encoding")
	}
	if tooDeep(text) {
		return fmt.Errorf("the JSON nesting is over the limit of %d levels", maxDepth)
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	if open, err := dec.Token(); err != nil {
		return syntaxError(err)
	} else if open != json.Delim('{') {
		return errors.New("the JSON is not an object")
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return syntaxError(err)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return syntaxError(err)
		}
		key, _ := token.(string) // the decoder allows nothing else here
		if err := visit(key, value); err != nil {
			return err
		}
	}
	if _, err := dec.Token(); err != nil {
		return syntaxError(err)
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return errors.New("invalid JSON: text follows the object")
	}
	return nil
}

func syntaxError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the JSON ends early: %w", ErrTruncated)
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

func tooDeep(text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > maxDepth
}
