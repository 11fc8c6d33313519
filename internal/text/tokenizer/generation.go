package tokenizer

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// generationFile is generation_config.json.
type generationFile struct {
	EOS               oneOrList[uint32] `json:"eos_token_id"`
	StopStrings       oneOrList[string] `json:"stop_strings"`
	RepetitionPenalty float64           `json:"repetition_penalty"`

	// These are only advice, so a bad one is no reason to refuse the model.
	DoSample    json.RawMessage `json:"do_sample"`
	Temperature json.RawMessage `json:"temperature"`
	TopK        json.RawMessage `json:"top_k"`
	TopP        json.RawMessage `json:"top_p"`
	MinP        json.RawMessage `json:"min_p"`
}

// Generation is what generation_config.json asks of a sampler, besides its end tokens.
type Generation struct {
	StopStrings       []string
	RepetitionPenalty float64 // 0 if the file sets none

	// Each is nil unless the file has a valid one.
	Temperature, TopP, MinP *float64
	TopK                    *int
}

// Generation returns the model's own settings for generating text.
func (t *Tokenizer) Generation() Generation {
	file := &t.generation
	g := Generation{
		StopStrings:       slices.Clone(file.StopStrings),
		RepetitionPenalty: file.RepetitionPenalty,
		Temperature:       within[float64](file.Temperature, 0, math.MaxFloat32),
		TopP:              within[float64](file.TopP, 0, 1),
		MinP:              within[float64](file.MinP, 0, 1),
		TopK:              within(file.TopK, -1, math.MaxInt32),
	}
	if g.TopK != nil {
		*g.TopK = max(*g.TopK, 0) // vLLM and llama.cpp write -1 for off
	}
	if string(file.DoSample) == "false" {
		g.Temperature = new(float64)
	}
	return g
}

// within returns nil unless text is a number from low to high.
func within[T int | float64](text []byte, low, high T) *T {
	var n T
	if pyjson.Unmarshal(text, &n) == nil && n >= low && n <= high {
		return &n
	}
	return nil
}
