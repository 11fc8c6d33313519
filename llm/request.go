package llm

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/runtime/sample"
)

// A Request asks for a continuation. Its zero values are useful: a Prompt alone gives the
// likeliest tokens until the model stops, and adding Temperature: 1 samples from all of them.
type Request struct {
	// Give one of these.
	Prompt   string    // text to continue, encoded as by Encode
	Messages []Message // a conversation to answer, through the model's chat template
	IDs      []int

	// Thinking is the chat template's enable_thinking. nil leaves it to the template.
	Thinking *bool

	MaxTokens int  // 0: until an end token or the end of the context
	IgnoreEnd bool // treat end tokens like any other

	// Stop ends the text just before the first of these strings to be completed.
	// nil takes stop_strings from the model's generation_config.json; an empty list has none.
	// They never cut the value of a Schema.
	Stop []string

	// A token is chosen by these steps, in this order.
	//
	// RepeatPenalty divides the positive logit of each token in the prompt or the continuation, and
	// multiplies a negative one. 1 is off, and so is 0, unless generation_config.json has a repetition_penalty.
	RepeatPenalty float64
	Temperature   float64 // divides the logits; 0 takes the likeliest token
	TopK          int     // keeps that many of the likeliest tokens; 0 is off
	TopP          float64 // keeps the fewest that have that share of the probability; 0 is off
	MinP          float64 // keeps those with at least that fraction of the likeliest's probability; 0 is off

	// Seed starts a stream of random numbers, of which each chosen token takes one, an end token
	// too. SeedOffset passes over that many, so that one stream can serve a whole conversation.
	Seed       uint64
	SeedOffset int

	// Schema is a JSON Schema that the text must be an instance of. {"type": "object"} allows
	// any object. The value is closed in time for MaxTokens, if any valid one is that short.
	// If that changes a token, the value may be false, and Result.Stop names the limit.
	Schema []byte

	// Logprobs, if set, is called before each token is emitted, with that token and the
	// TopLogprobs likeliest. They are the model's own probabilities, before any step above.
	Logprobs    func(chosen Candidate, top []Candidate)
	TopLogprobs int

	// KeepLogits fills in Result.Logits.
	KeepLogits bool

	// PresencePenalty is taken from the logit of each token in the continuation, and FrequencyPenalty
	// for each time that it is there. Both are from -2 to 2, and apply just after RepeatPenalty.
	PresencePenalty  float64
	FrequencyPenalty float64

	// LogitBias adds from -100 to 100 to the logits of some token ids, before any other step.
	LogitBias map[int]float64

	// AllLogprobs also calls Logprobs for the tokens that are not emitted: first for those of the prompt after
	// its first, and last for an end token if one is chosen. The prompt is then read whole, whatever the cache has.
	AllLogprobs bool
}

// A Message is one turn of a conversation. Special tokens in its Content stay text.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

const (
	maxStops       = 256
	maxStopBytes   = 1 << 10
	maxTopLogprobs = 100
	maxSeedOffset  = 1 << 26
	maxPenalty     = 2
	maxBias        = 100
)

func (r *Request) check(vocab int) error {
	within := func(x, low, high float64) bool { return x >= low && x <= high }
	switch {
	case r.MaxTokens < 0:
		return badRequest("MaxTokens must be 0 or more")
	case !within(r.Temperature, 0, math.MaxFloat32):
		return badRequest("Temperature must be 0 or more")
	case r.TopK < 0:
		return badRequest("TopK must be 0 or more")
	case !within(r.TopP, 0, 1):
		return badRequest("TopP must be from 0 to 1")
	case !within(r.MinP, 0, 1):
		return badRequest("MinP must be from 0 to 1")
	case r.RepeatPenalty != 0 && !within(r.RepeatPenalty, 1e-6, 1e6):
		return badRequest("the repeat penalty must be from 0.000001 to 1000000, not %v", r.RepeatPenalty)
	case !within(r.PresencePenalty, -maxPenalty, maxPenalty):
		return badRequest("the presence penalty must be from %d to %d, not %v", -maxPenalty, maxPenalty, r.PresencePenalty)
	case !within(r.FrequencyPenalty, -maxPenalty, maxPenalty):
		return badRequest("the frequency penalty must be from %d to %d, not %v", -maxPenalty, maxPenalty, r.FrequencyPenalty)
	case r.SeedOffset < 0 || r.SeedOffset > maxSeedOffset:
		return badRequest("SeedOffset must be from 0 to %d", maxSeedOffset)
	case r.TopLogprobs < 0 || r.TopLogprobs > maxTopLogprobs:
		return badRequest("TopLogprobs must be from 0 to %d", maxTopLogprobs)
	case len(r.Stop) > maxStops:
		return badRequest("%d stop strings are over the limit of %d", len(r.Stop), maxStops)
	case slices.ContainsFunc(r.Stop, badStop):
		return badRequest("a stop string must be 1 to %d bytes of UTF-8", maxStopBytes)
	}
	for id, bias := range r.LogitBias {
		if id < 0 || id >= vocab {
			return badRequest("the logit bias has token id %d, which is outside the model's vocabulary of %d", id, vocab)
		}
		if !within(bias, -maxBias, maxBias) {
			return badRequest("the logit bias of token %d must be from %d to %d, not %v", id, -maxBias, maxBias, bias)
		}
	}
	return nil
}

func (r *Request) sampling() sample.Settings {
	return sample.Settings{
		Bias:             r.LogitBias,
		RepeatPenalty:    r.RepeatPenalty,
		PresencePenalty:  r.PresencePenalty,
		FrequencyPenalty: r.FrequencyPenalty,
		Temperature:      r.Temperature,
		TopK:             r.TopK,
		TopP:             r.TopP,
		MinP:             r.MinP,
		Seed:             r.Seed,
		Skip:             r.SeedOffset,
	}
}

func badStop(s string) bool { return s == "" || len(s) > maxStopBytes || !utf8.ValidString(s) }
