package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// TRIT_CHECKPOINT names the tokenizer's folder.
func benchTokenizer() *tokenizer.Tokenizer {
	folder := cmp.Or(os.Getenv("TRIT_CHECKPOINT"), "../../../testdata/models/packed")
	return testkit.Must(tokenizer.LoadFS(testkit.Must(tokenizer.FS(folder))))
}

func BenchmarkVocabulary(b *testing.B) {
	tok := benchTokenizer()
	for b.Loop() {
		NewVocabulary(tok, tok.Size())
	}
}

// followAnswer times all that one request spends on its constraint: compiling, and a mask for each token from a cold start.
func followAnswer(b *testing.B, tok *tokenizer.Tokenizer, v *Vocabulary, compile func() grammar, answer string) {
	ids := testkit.Must(tok.EncodeBare(answer, nil))
	logits := make([]float32, tok.Size())
	for b.Loop() {
		m := compile().Start(v)
		for _, id := range ids {
			m.Mask(logits, math.MaxInt)
			m.AcceptText(tok.AppendBytes(nil, id))
		}
		if !m.Complete() {
			b.Fatal("the answer is refused")
		}
	}
	b.ReportMetric(float64(len(ids)), "tokens")
	b.ReportMetric(b.Elapsed().Seconds()*1e3/float64(b.N*len(ids)), "ms/token")
}

func BenchmarkValue(b *testing.B) {
	const answer = `{"name": "The Rhône", "length": 814, "notes": ["It rises in a glacier in the Swiss Alps and flows west into Lake Geneva.",
  "At Arles it divides into two branches, which enclose the marshes of the Camargue."]}`
	const fields = `{"properties": {"name": %s, "length": {"type": "integer"}, "notes": {"items": %[1]s}}, "required": ["name", "length", "notes"]}`
	tok := benchTokenizer()
	v := NewVocabulary(tok, tok.Size())
	for _, c := range []struct{ name, schema string }{
		{"object", `{"type": "object"}`},
		{"fields", fmt.Sprintf(fields, `{"type": "string"}`)},
		{"maxLength", fmt.Sprintf(fields, `{"maxLength": 200}`)},
		{"pattern", fmt.Sprintf(fields, `{"pattern": "^[\\p{L} ,.]+$", "maxLength": 200}`)},
	} {
		b.Run(c.name, func(b *testing.B) {
			followAnswer(b, tok, v, func() grammar { return testkit.Must(Compile([]byte(c.schema))) }, answer)
		})
	}
}

// BenchmarkCalls has the 20 tools of a coding agent.
func BenchmarkCalls(b *testing.B) {
	var tools []Tool
	for _, tool := range testkit.ReadJSON[[]struct {
		Name       string
		Parameters json.RawMessage
	}](b, "testdata/tools.json") {
		tools = append(tools, Tool{tool.Name, tool.Parameters})
	}
	tok := benchTokenizer()
	v := NewVocabulary(tok, tok.Size())
	const code = "func mean(values []float64) float64 {\n\tsum := 0.0\n\tfor _, v := range values {\n\t\tsum += v\n\t}\n" +
		"\tif len(values) < 1 {\n\t\tpanic(\"no values\")\n\t}\n\treturn sum / float64(len(values))\n}\n"
	for _, c := range []struct {
		name      string
		arguments []string
	}{
		{"read_file", []string{"path", "internal/stats/mean.go"}},
		{"shell", []string{"command", "go test -run Mean ./internal/stats", "purpose", "Check that the mean of no values is refused"}},
		{"write_file", []string{"path", "internal/stats/mean.go", "content", code}},
		{"fetch", []string{"url", "https://docs.example.org/reference/statistics/mean?version=2#errors"}},
	} {
		object := "{"
		for i := 0; i < len(c.arguments); i += 2 {
			if i > 0 {
				object += ", "
			}
			object += quote(c.arguments[i]) + ": " + quote(c.arguments[i+1])
		}
		run := func(name string, syntax CallSyntax, answer string) {
			b.Run(name, func(b *testing.B) {
				followAnswer(b, tok, v, func() grammar { return testkit.Must(CompileCalls(syntax, tools)) }, answer)
			})
		}
		run("json/"+c.name, TaggedJSON, jsonCall(c.name, object+"}"))
		run("xml/"+c.name, TaggedXML, xmlCall(c.name, c.arguments...))
	}
	b.Run("compile", func(b *testing.B) {
		for b.Loop() {
			testkit.Must(CompileCalls(TaggedJSON, tools))
		}
	})
}
