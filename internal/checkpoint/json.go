package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// Members calls visit for each member of the JSON object in text, in order and
// duplicates included. The JSON is read as Python reads it.
func Members(text []byte, visit func(key string, value json.RawMessage) error) error {
	var object json.RawMessage
	switch err := pyjson.Unmarshal(text, &object); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the JSON ends early: %w", ErrTruncated)
	case err != nil:
		return err
	case object[0] != '{':
		return errors.New("the JSON is not an object")
	}
	for key, value := range pyjson.Members(object) {
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}
