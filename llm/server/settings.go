package server

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/tritfmt/tritfmt/llm"
)

// settings are what a request for text asks for, but for its prompt.
type settings struct {
	llm.Request
	stream      bool
	streamUsage bool // a last chunk has the usage
	logprobs    bool
}

// ignoreLabels drops the fields that only say who asks, or how OpenAI is to bill and keep the request.
// There is one model, so its name is among them.
func ignoreLabels(f fields) {
	f.ignore("model", "user", "metadata", "store", "service_tier", "safety_identifier")
	f.ignore("prompt_cache_key", "prompt_cache_retention", "cache_prompt")
}

// takeCompletionSettings takes the fields that OpenAI's two kinds of completion share.
func takeCompletionSettings(f fields, defaults llm.Request) settings {
	s := settings{Request: takeSampling(f, defaults)}
	ignoreLabels(f)
	f.only("n", "1")
	f.only("presence_penalty", "0")
	f.only("frequency_penalty", "0")
	f.only("logit_bias", "{}")
	takeWithin(f, "max_tokens", &s.MaxTokens, 1, math.MaxInt32)
	takeStops(f, "stop", &s.Stop)
	s.Schema = readResponseFormat(f.takeObject("response_format"))

	f.take("stream", &s.stream)
	options := f.takeObject("stream_options")
	options.take("include_usage", &s.streamUsage)
	options.ignore("include_obfuscation")
	options.refuseRest()
	return s
}

// takeSampling returns r with the fields that say how a token is chosen.
func takeSampling(f fields, r llm.Request) llm.Request {
	takeWithin(f, "temperature", &r.Temperature, 0, math.MaxFloat32)
	takeWithin(f, "top_k", &r.TopK, -1, math.MaxInt32)
	r.TopK = max(r.TopK, 0) // vLLM's clients say -1 for off
	if f.has("top_p") {
		takeWithin(f, "top_p", &r.TopP, 0, 1)
		r.TopP = max(r.TopP, math.SmallestNonzeroFloat64) // here 0 keeps one token, but in llm it keeps all
	}
	takeWithin(f, "min_p", &r.MinP, 0, 1)
	takeWithin(f, "repeat_penalty", &r.RepeatPenalty, 1e-6, 1e6)
	takeWithin(f, "repetition_penalty", &r.RepeatPenalty, 1e-6, 1e6)
	f.take("ignore_eos", &r.IgnoreEnd)
	r.Seed = takeSeed(f)
	return r
}

// takeSeed reads any 64 bits, with a sign or without. A request that has none gets its own.
func takeSeed(f fields) uint64 {
	value := f.takeRaw("seed")
	if value == nil {
		return rand.Uint64()
	}
	if unsigned, err := strconv.ParseUint(string(value), 10, 64); err == nil {
		return unsigned
	}
	var signed int64
	f.decode("seed", value, &signed)
	return uint64(signed)
}

// takeStops reads one string or a list of them. An empty list turns off the model's own.
func takeStops(f fields, name string, stops *[]string) {
	if f.isString(name) {
		*stops = []string{f.takeString(name)}
	} else {
		f.take(name, stops)
	}
	if slices.Contains(*stops, "") {
		f.fail(name, "a stop string cannot be empty")
	}
}

// readResponseFormat returns the schema of a response_format, or nil for plain text.
func readResponseFormat(f fields) []byte {
	if len(f.members) == 0 {
		return nil
	}
	defer f.refuseRest()
	f.require("type")
	switch kind := f.takeString("type"); kind {
	case "text":
	case "json_object":
		return []byte(`{"type":"object"}`)
	case "json_schema":
		inner := f.takeObject("json_schema")
		defer inner.refuseRest()
		inner.ignore("name", "description", "strict")
		inner.require("schema")
		return inner.takeRaw("schema")
	default:
		f.fail("type", "%.80q is not text, json_object or json_schema", kind)
	}
	return nil
}
