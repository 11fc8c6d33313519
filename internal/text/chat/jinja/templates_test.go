package jinja

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func fromJSON(text []byte) Value { return testkit.Must(FromJSON(text)) }

// Every case must give transformers' text, or fail as it does there.
func TestRealTemplates(t *testing.T) {
	path := os.Getenv("TRIT_TEMPLATE_CASES")
	if path == "" {
		t.Skip("set TRIT_TEMPLATE_CASES to the output of testdata/templates.py, or run .ci/suites")
	}
	templates, chatting, rendered := 0, 0, 0
	for line := range bytes.Lines(testkit.Must(os.ReadFile(path))) {
		var recording struct {
			Path  string
			Cases []struct {
				Variables map[string]json.RawMessage
				Text      *string
			}
		}
		testkit.Check(t, json.Unmarshal(line, &recording))
		name := filepath.Base(recording.Path)
		template, parseErr := Parse(string(testkit.Must(os.ReadFile(recording.Path))))
		for i, c := range recording.Cases {
			variables := make(map[string]Value)
			for key, text := range c.Variables {
				variables[key] = fromJSON(text)
			}
			got, err := Text{}, parseErr
			if err == nil {
				got, err = template.Render(variables, time.Date(2025, 3, 7, 0, 0, 0, 0, time.UTC))
			}
			switch {
			case c.Text == nil && err == nil:
				t.Errorf("%s, case %d: transformers fails, but got %q", name, i, got)
			case c.Text == nil:
			case err != nil || got.s != *c.Text:
				t.Errorf("%s, case %d: error %v\n got %q\nwant %q", name, i, err, got, *c.Text)
			case i == 0:
				chatting++
				fallthrough
			default:
				rendered++
			}
		}
		templates++
	}
	t.Logf("%d of %d templates render a plain question, and %d cases in all", chatting, templates, rendered)
	if chatting < 65 {
		t.Error("too few")
	}
}
