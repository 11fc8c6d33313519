package llm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/runtime/model/modeltest"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

func TestName(t *testing.T) {
	file := bundled(t, packed)
	for path, want := range map[string]string{
		"a.b.trit": "a.b",
		"hub/models--org--tiny-1B/tritfmt/main.trit":      "org/tiny-1B",
		"hub/models--org--tiny-1B/tritfmt/refs/pr/1.trit": "org/tiny-1B@refs/pr/1",
	} {
		path = filepath.Join(t.TempDir(), path)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		testkit.Check(t, os.WriteFile(path, file, 0o666))
		m := testkit.Must(llm.Open(path, llm.Options{}))
		if got := m.Info().Name; got != want {
			t.Errorf("the name is %q, want %q", got, want)
		}
		testkit.Check(t, m.Close())
	}
	if got := loaded(t, file, nil, llm.Options{}).Info().Name; got != "" {
		t.Errorf("without a file, the name is %q", got)
	}
}

func TestRecommendedSampling(t *testing.T) {
	file := bundled(t, packed)
	for config, want := range map[string]string{
		`{"temperature": 0.6, "top_k": 20.0, "top_p": 0.95, "min_p": 0}`:  `{"Temperature":0.6,"TopK":20,"TopP":0.95,"MinP":0}`,
		`{"do_sample": false, "temperature": 0.6, "top_k": -1}`:           `{"Temperature":0,"TopK":0,"TopP":null,"MinP":null}`,
		`{"temperature": "hot", "top_k": null, "top_p": 2, "min_p": NaN}`: `{"Temperature":null,"TopK":null,"TopP":null,"MinP":null}`,
	} {
		m := loaded(t, file, tokenizerWith(map[string]string{"generation_config.json": config}), llm.Options{})
		if got := string(testkit.Must(json.Marshal(m.Info().Sampling))); got != want {
			t.Errorf("%s gives %s", config, got)
		}
	}
}

// Qwen's GGUF files name only the token that ends a turn.
func TestTheEndOfADocumentAlwaysEnds(t *testing.T) {
	const endOfText, endOfTurn = 508, 511
	file := modeltest.Edited(t, bundled(t, packed), modeltest.Key("eos_token_id", endOfTurn))
	m := loaded(t, file, tokenizerWith(map[string]string{"tokenizer_config.json": `{"eos_token": "<|eot_id|>"}`}), llm.Options{})
	if got := m.Info().EndTokens; !slices.Equal(got, []int{endOfText, endOfTurn}) {
		t.Errorf("the end tokens are %v", got)
	}
	if got := generate(t, m, llm.Request{Prompt: "a", LogitBias: map[int]float64{endOfText: 100}}); len(got.IDs) > 0 || got.Stop != llm.StopEnd {
		t.Errorf("got %v, %s", got.IDs, got.Stop)
	}
}

func TestEncodeBare(t *testing.T) {
	m := loaded(t, bundled(t, packed), nil, llm.Options{})
	want := expected(t)
	if got := testkit.Must(m.EncodeBare(want.Prompt)); !slices.Equal(got, want.PromptIDs[1:]) {
		t.Errorf("got %v, want all but the first of %v", got, want.PromptIDs)
	}
	_, err := m.EncodeBare("\xff")
	wantIs(t, err, llm.ErrRequest)
}
