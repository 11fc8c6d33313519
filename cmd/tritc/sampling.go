package main

import (
	"errors"
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/tritfmt/tritfmt/llm"
)

// defaultRequest is how tritc chooses tokens unless it is told otherwise.
func defaultRequest() llm.Request { return llm.Request{Temperature: 0.7, TopK: 40, TopP: 0.95} }

// samplingFlags say how run and chat choose tokens, and when they stop.
type samplingFlags struct {
	flags    *flag.FlagSet
	settings llm.Request
	think    *bool
	model    modelSampling
}

func declareSamplingFlags(flags *flag.FlagSet, maxTokens int) *samplingFlags {
	s := &samplingFlags{flags: flags, settings: defaultRequest(), model: declareModelSampling(flags)}
	r := &s.settings
	r.MaxTokens = maxTokens
	flags.Var((*count)(&r.MaxTokens), "max-tokens", "stop after `N` tokens")
	flags.Var((*count)(&r.TopK), "top-k", "choose among the `K` likeliest tokens; 0 is all")
	flags.Float64Var(&r.Temperature, "temperature", r.Temperature, "divide the logits by `T`; 0 always takes the likeliest token")
	flags.Float64Var(&r.TopP, "top-p", r.TopP, "choose among the fewest tokens that have probability `P`")
	flags.Float64Var(&r.MinP, "min-p", 0, "choose among the tokens that are at least `P` times as likely as the likeliest")
	flags.Float64Var(&r.RepeatPenalty, "repeat-penalty", 0, "weaken tokens that have occurred by `FACTOR`; 1 is off (default: the model's own)")
	flags.Var((*seed)(&r.Seed), "seed", "seed the choices with `N`; without it they differ each time")
	flags.Func("stop", "end just before `TEXT`; may be repeated, and \"\" is none (default: the model's own)", func(text string) error {
		if r.Stop == nil {
			r.Stop = []string{}
		}
		if text != "" {
			r.Stop = append(r.Stop, text)
		}
		return nil
	})
	s.think = flags.Bool("think", false, "set the chat template's enable_thinking; --think=false turns thinking off")
	return s
}

// A seed is a flag for any 64 bits. A negative number has the same ones as it has for the server.
type seed uint64

func (s *seed) String() string { return strconv.FormatUint(uint64(*s), 10) }

func (s *seed) Set(text string) error {
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		*s = seed(n)
		return nil
	}
	n, err := strconv.ParseUint(text, 0, 64)
	if *s = seed(n); err != nil {
		return errors.New("want a whole number of at most 64 bits")
	}
	return nil
}

// request checks the flags, and returns a request that lacks only its prompt. Use it with generate.
func (s *samplingFlags) request() (llm.Request, error) {
	r := s.settings
	switch {
	case !(r.Temperature >= 0 && r.Temperature <= math.MaxFloat32):
		return r, usagef("--temperature must be 0 or more")
	case !(r.TopP >= 0 && r.TopP <= 1):
		return r, usagef("--top-p must be from 0 to 1")
	case !(r.MinP >= 0 && r.MinP <= 1):
		return r, usagef("--min-p must be from 0 to 1")
	case r.RepeatPenalty != 0 && !(r.RepeatPenalty >= 1e-6 && r.RepeatPenalty <= 1e6):
		return r, usagef("--repeat-penalty must be from 0.000001 to 1000000")
	}
	r.TopP = max(r.TopP, math.SmallestNonzeroFloat64) // here 0 keeps one token, but in llm it keeps all
	if r.RepeatPenalty == 0 && wasSet(s.flags, "repeat-penalty") {
		r.RepeatPenalty = 1
	}
	if !wasSet(s.flags, "seed") {
		r.Seed = rand.Uint64()
	}
	if wasSet(s.flags, "think") {
		r.Thinking = s.think
	}
	return r, nil
}

// generate runs a request in which a MaxTokens of 0 means none, as --max-tokens does, and writes its text to out.
func generate(r llm.Request, out io.Writer, run func(r llm.Request, write func(string) error) (llm.Result, error)) (llm.Result, error) {
	none := r.MaxTokens == 0
	if none {
		r.MaxTokens = 1
	}
	result, err := run(r, func(text string) error {
		if none || text == "" {
			return nil
		}
		_, err := io.WriteString(out, text)
		return err
	})
	if none {
		result.IDs = []int{}
		result.Text = ""
		result.Stop = llm.StopMaxTokens
	}
	return result, err
}

// A modelSampling is the flag --model-sampling.
type modelSampling struct {
	flags *flag.FlagSet
	on    *bool
}

func declareModelSampling(flags *flag.FlagSet) modelSampling {
	const usage = "default to the temperature, top-k, top-p and min-p that the model recommends"
	return modelSampling{flags, flags.Bool("model-sampling", false, usage)}
}

// apply returns r with the model's own settings, where it has them and no flag says otherwise.
func (s modelSampling) apply(c *console, m *llm.Model, r llm.Request) llm.Request {
	if !*s.on {
		return r
	}
	own := m.Info().Sampling
	if own == (llm.Sampling{}) {
		c.notef("warning: the model recommends no sampling, so --model-sampling changes nothing")
	}
	if own.Temperature != nil && !wasSet(s.flags, "temperature") {
		r.Temperature = *own.Temperature
	}
	if own.TopK != nil && !wasSet(s.flags, "top-k") {
		r.TopK = *own.TopK
	}
	if own.TopP != nil && !wasSet(s.flags, "top-p") {
		r.TopP = *own.TopP
	}
	if own.MinP != nil && !wasSet(s.flags, "min-p") {
		r.MinP = *own.MinP
	}
	return r
}
