package server

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/llm"
)

const (
	maxTopLogprobs = 20 // as at OpenAI

	// maxHeldLogprobs bounds the tokens and rivals that the choices of one prompt hold between them until they end.
	maxHeldLogprobs = 1 << 19
)

// boundLogprobs refuses a request whose n would multiply its logprobs past the limit.
func (s *settings) boundLogprobs(f fields, context int) {
	if !s.logprobs || s.choices == 1 || s.stream && !s.echo {
		return
	}
	tokens := context
	if s.MaxTokens > 0 && !s.echo {
		tokens = min(tokens, s.MaxTokens)
	}
	if held := int64(s.choices) * int64(tokens) * int64(s.TopLogprobs+1); held > maxHeldLogprobs {
		f.fail("n", "%d choices could hold %d logprobs, over the limit of %d; ask for fewer of either or for fewer tokens, or stream them",
			s.choices, held, maxHeldLogprobs)
	}
}

// A step is a token, with its probability and its rivals if they were asked for.
type step struct {
	text     string
	chosen   llm.Candidate
	top      []llm.Candidate
	unscored bool // it starts a prompt
}

func textOf(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		text.WriteString(s.text)
	}
	return text.String()
}

// shareText gives each step of a prompt its part of the prompt's text. A token may have none, as BOS does.
func shareText(steps []step, text string) {
	for i := range steps {
		spelling := string(steps[i].chosen.Bytes)
		if !strings.HasPrefix(text, spelling) {
			spelling = strings.TrimPrefix(spelling, " ") // SentencePiece puts one before the text
		}
		if strings.HasPrefix(text, spelling) {
			steps[i].text = spelling
			text = text[len(spelling):]
		}
	}
	steps[len(steps)-1].text += text // what a tokenizer has normalised is not spelled as it was given
}

// characters counts those that start in a text, which may be cut inside one.
func characters(text string) (n int) {
	for _, b := range []byte(text) {
		if utf8.RuneStart(b) {
			n++
		}
	}
	return n
}

// A chatLogprob is a struct where other answers are maps, because there may be very many.
type chatLogprob struct {
	Token   string        `json:"token"`
	Logprob float64       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogprob `json:"top_logprobs,omitzero"`
}

// chatLogprobs returns the logprobs of a chat's choice.
func chatLogprobs(steps []step) object {
	content := make([]chatLogprob, len(steps))
	for i, s := range steps {
		content[i] = newChatLogprob(s.chosen)
		content[i].Top = make([]chatLogprob, len(s.top))
		for rank, rival := range s.top {
			content[i].Top[rank] = newChatLogprob(rival)
		}
	}
	return object{"content": content, "refusal": nil}
}

func newChatLogprob(c llm.Candidate) chatLogprob {
	return chatLogprob{Token: tokenText(c.Bytes), Logprob: finite(c.Logprob), Bytes: asNumbers(c.Bytes)}
}

// asNumbers keeps bytes from being written in base64.
func asNumbers(raw []byte) []int {
	numbers := make([]int, len(raw))
	for i, b := range raw {
		numbers[i] = int(b)
	}
	return numbers
}

// textLogprobs returns the logprobs of a completion's choice. offset is the characters before the first step.
func textLogprobs(steps []step, offset int) object {
	tokens := make([]string, len(steps))
	logprobs := make([]any, len(steps))
	tops := make([]map[string]float64, len(steps))
	offsets := make([]int, len(steps))
	for i, s := range steps {
		tokens[i] = tokenText(s.chosen.Bytes)
		offsets[i] = offset
		offset += characters(s.text)
		if s.unscored {
			continue
		}
		logprobs[i] = finite(s.chosen.Logprob)
		tops[i] = map[string]float64{tokens[i]: finite(s.chosen.Logprob)} // as at OpenAI, the chosen token is always there
		for _, rival := range s.top {
			spelling := tokenText(rival.Bytes)
			if other, twice := tops[i][spelling]; !twice || rival.Logprob > other {
				tops[i][spelling] = finite(rival.Logprob)
			}
		}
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
