// Package chattest makes tiny models that answer with a chosen text, and has a chat template for each syntax of calls.
//
// The tokenizer has no merges, so a prompt is single bytes and added tokens. A script is cut into pieces of a few
// bytes, even within a character or a tag. Each is a token of its own, which no prompt can hold. Attention finds the
// latest piece in the context, and the head says what follows that.
package chattest

import (
	_ "embed" // for the templates
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// The templates.
var (
	//go:embed json.jinja
	JSON string // as Qwen3: the model writes <think> itself

	//go:embed xml.jinja
	XML string // as Qwen3.5: the prompt opens the thinking; it refuses later system messages and most efforts

	//go:embed bare.jinja
	Bare string // as Llama 3

	//go:embed array.jinja
	Array string // as Falcon 3

	//go:embed plain.jinja
	Plain string // without tools
)

// End is the token that ends every answer.
const End = "<|im_end|>"

// A Script says what a model answers, at any usual temperature. Where a mask rules that out, it prefers to close things.
type Script struct {
	Template string
	Text     string // a NUL is left out, so one within a tag has that spelled in pieces

	// Cued has what it says instead once an ASCII character, such as ~, is anywhere in the prompt.
	// Of several that are there, the highest counts.
	Cued map[byte]string

	PlainTags bool   // the tags of thinking, calls and results are text, and no added tokens
	Seed      uint64 // moves the cuts
}

// A vocabulary has the 256 bytes, then the pieces, then the added tokens.
type vocabulary struct{ pieces, added []string }

func (v *vocabulary) size() int { return 256 + len(v.pieces) + len(v.added) }

func (v *vocabulary) id(token string) int {
	if len(token) == 1 {
		return int(token[0])
	}
	return 256 + slices.Index(slices.Concat(v.pieces, v.added), token)
}

// cut returns the tokens of a text, and adds its pieces to the vocabulary.
func (v *vocabulary) cut(text string, rng *rand.Rand) (tokens []string) {
	for text != "" {
		plain, added := text, ""
		for _, token := range v.added {
			if at := strings.Index(text, token); at >= 0 && at < len(plain) {
				plain, added = text[:at], token
			}
		}
		tokens = append(tokens, v.cutPlain(strings.ReplaceAll(plain, "\x00", ""), rng)...)
		if added != "" {
			tokens = append(tokens, added)
		}
		text = text[len(plain)+len(added):]
	}
	return tokens
}

func (v *vocabulary) cutPlain(text string, rng *rand.Rand) (tokens []string) {
	isNew := func(piece string) bool { return len(piece) > 1 && !slices.Contains(v.pieces, piece) }
	bothNew := func(piece, rest string) bool { return isNew(piece) && isNew(rest) && piece != rest }
	for text != "" {
		n := min(2+rng.IntN(5), len(text))
		for n < len(text) && !bothNew(text[:n], text[n:]) {
			n++
		}
		if !isNew(text[:n]) {
			n = 1
		} else {
			v.pieces = append(v.pieces, text[:n])
		}
		tokens = append(tokens, text[:n])
		text = text[n:]
	}
	return tokens
}

// A machine is a model before it has weights. Its landmarks are "" for none, the pieces and the cues, in order of rank.
type machine struct {
	vocabulary
	landmarks []string

	// A token's logit is the sum of three weights.
	always     map[string]float32
	byLandmark map[[2]string]float32 // by the highest landmark in the context, and the token
	byPrevious map[[2]string]float32 // by the last token, and the token
}

func (s Script) machine() *machine {
	m := &machine{
		vocabulary: vocabulary{added: []string{End, "<|im_start|>"}},
		landmarks:  []string{""},
		always:     map[string]float32{End: 0.9, `"`: 0.6, "}": 0.5, "]": 0.4, ">": 0.3, "<": 0.2, ",": 0.1, " ": -0.1, "\n": -0.1},
		byLandmark: make(map[[2]string]float32),
		byPrevious: make(map[[2]string]float32),
	}
	if !s.PlainTags {
		m.added = append(m.added, "<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
	}
	rng := rand.New(rand.NewPCG(s.Seed, 0))
	steps := m.teach("", m.cut(s.Text, rng))
	for _, cue := range slices.Sorted(maps.Keys(s.Cued)) {
		m.landmarks = append(m.landmarks, string(cue))
		steps = append(steps, m.teach(string(cue), m.cut(s.Cued[cue], rng))...)
	}
	for _, step := range steps {
		m.check(step)
	}
	return m
}

type step struct{ landmark, previous, token string }

// teach makes every token from one landmark up to the next a candidate there. The previous token picks among them.
func (m *machine) teach(landmark string, tokens []string) (steps []step) {
	const candidate, first, successor = 96, 16, 48
	previous := "\n" // as the templates' prompts end
	for i, token := range append(tokens, End) {
		steps = append(steps, step{landmark, previous, token})
		if i == 0 || previous == landmark {
			m.byLandmark[[2]string{landmark, token}] = candidate + first
		} else {
			m.byLandmark[[2]string{landmark, token}] = max(m.byLandmark[[2]string{landmark, token}], candidate)
			m.byPrevious[[2]string{previous, token}] = successor
		}
		if slices.Contains(m.pieces, token) {
			landmark = token
			m.landmarks = append(m.landmarks, token)
		}
		previous = token
	}
	return steps
}

func (m *machine) check(s step) {
	logit := func(token string) float32 {
		return m.byLandmark[[2]string{s.landmark, token}] + m.byPrevious[[2]string{s.previous, token}]
	}
	for pair := range m.byLandmark {
		if rival := pair[1]; rival != s.token && logit(rival) >= logit(s.token) {
			panic(fmt.Sprintf("chattest: after %q, %q cannot be told from %q; change the text", s.previous, s.token, rival))
		}
	}
}
