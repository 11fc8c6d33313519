package server

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

const maxChoices = 128 // as at OpenAI

// settings are what a request for text asks for, but for its prompt.
type settings struct {
	llm.Request
	choices     int
	stream      bool
	streamUsage bool // a last chunk has the usage
	logprobs    bool
	echo        bool   // the answer starts with the prompt
	echoOnly    bool   // and ends there
	schemaField string // where Schema came from
}

// takeSettings takes the fields that every protocol may have: how a token is chosen, and whether to stream.
func (s *Server) takeSettings(f fields) settings {
	r := s.options.Defaults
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
	takeWithin(f, "presence_penalty", &r.PresencePenalty, -2, 2)
	takeWithin(f, "frequency_penalty", &r.FrequencyPenalty, -2, 2)
	if f.has("logit_bias") {
		r.LogitBias = readLogitBias(f.takeObject("logit_bias"), s.model.Info().Vocab)
	}
	f.take("ignore_eos", &r.IgnoreEnd)
	r.Seed = takeSeed(f)
	asked := settings{Request: r, choices: 1}
	f.take("stream", &asked.stream)
	return asked
}

func readLogitBias(f fields, vocab int) map[int]float64 {
	biases := make(map[int]float64, len(f.members))
	for _, key := range slices.Sorted(maps.Keys(f.members)) {
		id, err := strconv.Atoi(key)
		if err != nil || id < 0 || id >= vocab {
			f.fail("", "%.80q is not a token id from 0 to %d", key, vocab-1)
		}
		var bias float64
		takeWithin(f, key, &bias, -100, 100)
		biases[id] = bias
	}
	return biases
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

// takeCompletionFields takes the fields that OpenAI's two kinds of completion share.
func (s *settings) takeCompletionFields(f fields) {
	ignoreLabels(f)
	takeWithin(f, "n", &s.choices, 1, maxChoices)
	takeStops(f, "stop", &s.Stop)
	s.readFormat(f.takeObject("response_format"))
	options := f.takeObject("stream_options")
	options.take("include_usage", &s.streamUsage)
	options.ignore("include_obfuscation")
	options.refuseRest()
}

// ignoreLabels drops the fields that only say who asks, or how OpenAI is to bill and keep the request.
// There is one model, so its name is among them.
func ignoreLabels(f fields) {
	f.ignore("model", "user", "metadata", "store", "service_tier", "safety_identifier")
	ignoreCacheHints(f)
}

// ignoreCacheHints drops advice on what to keep. Every prompt is kept for as long as there is room.
func ignoreCacheHints(f fields) {
	f.ignore("cache_prompt", "cache_control")
	maps.DeleteFunc(f.members, func(name string, _ []byte) bool { return strings.HasPrefix(name, "prompt_cache_") })
}

// takeLimit reads a limit on an answer's tokens. llama.cpp's clients say -1 for none.
func takeLimit(f fields, name string, limit *int) {
	if !f.has(name) {
		return
	}
	var asked int64
	f.take(name, &asked)
	if asked < 1 && asked != -1 {
		f.fail(name, "%d is neither 1 or more, nor -1 for no limit", asked)
	}
	*limit = int(min(max(asked, 0), math.MaxInt32))
}

// takeStops reads one string or a list of them. An empty list turns off the model's own.
func takeStops(f fields, name string, stops *[]string) {
	const maxStops, maxStopBytes = 256, 1 << 10 // package llm's limits, which would not name the field
	if f.isString(name) {
		*stops = []string{f.takeString(name)}
	} else {
		f.take(name, stops)
	}
	if len(*stops) > maxStops {
		f.fail(name, "%d stop strings are over the limit of %d", len(*stops), maxStops)
	}
	if slices.ContainsFunc(*stops, func(stop string) bool { return stop == "" || len(stop) > maxStopBytes }) {
		f.fail(name, "a stop string must have 1 to %d bytes", maxStopBytes)
	}
}

// readFormat reads the object that asks for JSON, which the protocols write in nearly one way.
func (s *settings) readFormat(f fields) {
	if len(f.members) == 0 {
		return
	}
	defer f.refuseRest()
	s.schemaField = f.path
	switch f.takeOneOf("type", "text", "json_object", "json_schema") {
	case "text":
		s.Schema = nil
	case "json_object":
		s.Schema = []byte(`{"type":"object"}`)
		if f.has("schema") { // as llama.cpp's clients give one
			s.takeSchema(f)
		}
	case "json_schema":
		if f.has("schema") { // Responses and Messages
			s.takeSchema(f)
		} else {
			s.takeSchema(f.takeObject("json_schema"))
		}
	}
}

func (s *settings) takeSchema(f fields) {
	f.require("schema")
	s.Schema = f.takeRaw("schema")
	s.schemaField = f.pathOf("schema")
	f.ignore("name", "description", "strict")
	f.refuseRest()
}

// locateSchema names the request's field in an error about its schema.
func (s *settings) locateSchema(err error) error {
	var located *llm.FieldError
	if errors.As(err, &located) && located.Field == "Schema" {
		return aboutField(s.schemaField, located)
	}
	return err
}
