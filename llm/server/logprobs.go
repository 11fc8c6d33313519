package server

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/llm"
)

const maxTopLogprobs = 20 // as at OpenAI

// A step is a generated token, with its probability and its rivals if they were asked for.
type step struct {
	text   string
	chosen llm.Candidate
	top    []llm.Candidate
}

// chatLogprobs returns the logprobs of a chat's choice.
func chatLogprobs(steps []step) object {
	content := []object{}
	for _, s := range steps {
		top := []object{}
		for _, candidate := range s.top {
			top = append(top, describeCandidate(candidate))
		}
		entry := describeCandidate(s.chosen)
		entry["top_logprobs"] = top
		content = append(content, entry)
	}
	return object{"content": content, "refusal": nil}
}

func describeCandidate(c llm.Candidate) object {
	numbers := make([]int, len(c.Bytes)) // bytes would be written in base64
	for i, b := range c.Bytes {
		numbers[i] = int(b)
	}
	return object{"token": tokenText(c.Bytes), "logprob": finite(c.Logprob), "bytes": numbers}
}

// textLogprobs returns the logprobs of a completion's choice. offset is the characters before the first step.
func textLogprobs(steps []step, offset int) object {
	tokens := make([]string, len(steps))
	logprobs := make([]float64, len(steps))
	tops := make([]object, len(steps))
	offsets := make([]int, len(steps))
	for i, s := range steps {
		tokens[i] = tokenText(s.chosen.Bytes)
		logprobs[i] = finite(s.chosen.Logprob)
		tops[i] = object{}
		for _, candidate := range s.top {
			tops[i][tokenText(candidate.Bytes)] = finite(candidate.Logprob)
		}
		tops[i][tokens[i]] = logprobs[i] // as at OpenAI, the chosen token is always there
		offsets[i] = offset
		offset += utf8.RuneCountInString(s.text)
	}
	return object{"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": tops, "text_offset": offsets}
}

// tokenText spells a token for logprobs. One that is part of a character is written as OpenAI does.
func tokenText(raw []byte) string {
	if utf8.Valid(raw) {
		return string(raw)
	}
	text := "bytes:"
	for _, b := range raw {
		text += fmt.Sprintf(`\x%02x`, b)
	}
	return text
}

// finite stands OpenAI's -9999 in for the logarithm of 0, which JSON cannot hold.
func finite(logprob float64) float64 { return math.Max(logprob, -9999) }
