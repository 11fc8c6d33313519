package gguf

import (
	"encoding/json"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestPreOfReversesSplitterOf(t *testing.T) {
	for pre, want := range map[string]string{
		"llama3": "llama-bpe", "qwen2": "qwen2", "qwen35": "qwen35", "olmo": "gpt-2", "smollm": "smollm", "falcon": "falcon", "falcon3": "falcon3",
		"falcon_e": "", // llama.cpp does not know it
	} {
		s, _ := splitterOf(pre)
		got, err := PreOf(testkit.Must(json.Marshal(s.normalizer)), testkit.Must(json.Marshal(object{"type": "Sequence", "pretokenizers": s.stages})))
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%s gives %q, %v; want %q", pre, got, err, want)
		}
	}
	_, err := PreOf([]byte(`{"type": "Lowercase"}`), []byte(`{"type": "ByteLevel"}`))
	testkit.WantError(t, err, "Lowercase")
}

func FuzzPreOf(f *testing.F) {
	f.Add([]byte(`{"type": "NFC"}`), []byte(`{"type": "Sequence", "pretokenizers": [{"type": "ByteLevel"}]}`))
	f.Add([]byte(`null`), []byte(`{"type": "Metaspace", "split": false}`))
	f.Fuzz(func(t *testing.T, normalizer, preTokenizer []byte) {
		pre, err := PreOf(normalizer, preTokenizer)
		if _, known := splitterOf(pre); err == nil && !known && pre != PreSentencePiece {
			t.Errorf("%q cannot be read back", pre)
		}
	})
}
