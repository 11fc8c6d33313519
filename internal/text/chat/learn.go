package chat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
)

// The contents of the sample messages, which survive trimming, escaping and JSON.
const (
	instruction = "zq0qz"
	question    = "zq1qz"
	reasoning   = "zq2qz"
	answer      = "zq3qz"
	followUp    = "zq4qz"
	reminder    = "zq8qz"
)

// samples are what a template writes for a few conversations. One that it refuses is "".
type samples struct {
	asked      string // a question, and the prompt for its answer
	instructed string // the same after a system message
	answered   string // a question and its answer, with thinking, as the end of the conversation
	continued  string // a question, its answer and another question
	reminded   string // the same with a system message before the second question

	opening []turn // the turns of asked
}

func (f *Format) learn() error {
	s, err := f.samples()
	if err != nil {
		return err
	}
	f.takesSystem = strings.Contains(s.instructed, instruction)
	f.dropsSystem = s.instructed != "" && !f.takesSystem
	f.takesLater = strings.Contains(between(s.reminded, answer, followUp), reminder)
	f.findEfforts(s.opening)
	withTools := f.findSyntax(s.opening)

	// The samples show the tokens that the template builds from parts, and its source those of other branches.
	written := strings.Join([]string{s.asked, s.instructed, s.answered, s.continued, withTools, f.tokenizer.ChatTemplate()}, "\x00")
	f.findThinking(written)
	f.takesThinking = f.thinkClose != "" && strings.Contains(s.answered, reasoning)
	f.findControls(written + toolTags)
	f.findPlainTags(written)
	f.findBOS(s.asked)
	if strings.Contains(s.asked, "BITNETAssistant:") {
		f.warning = "this is the chat template of BitNet's GGUF file, which differs from the one in the model's own " +
			"repository; prefer that repository's tokenizer files"
	}
	f.findEnds(s)
	if len(f.ends)+len(f.stops) == 0 {
		return errors.New("neither the tokenizer nor its chat template says what ends an answer")
	}
	return nil
}

// sample returns what the template writes, or "" with an error.
func (f *Format) sample(turns []turn, given variables, answerNext bool) (string, error) {
	const maxSampleBytes = 1 << 20
	text, err := f.render(turns, given, answerNext, time.Time{})
	if len(text.String()) > maxSampleBytes {
		return "", fmt.Errorf("the chat template writes over %d bytes for a short conversation", maxSampleBytes)
	}
	return text.String(), err
}

func (f *Format) samples() (s samples, err error) {
	// An error for anything but the simplest conversation is left for Prompt to report.
	s.opening = []turn{said(User, question)}
	s.asked, err = f.sample(s.opening, nil, true)
	instructed := []turn{said(System, instruction), said(User, question)}
	s.instructed, _ = f.sample(instructed, nil, true)
	if err != nil && s.instructed == "" {
		return s, err
	}
	if err != nil {
		s.asked = s.instructed
		s.opening = instructed
	}
	if !strings.Contains(strings.ToLower(s.asked), question) {
		return s, fmt.Errorf("the chat template leaves out the user's message: it writes %.200q", s.asked)
	}
	after := func(answerNext bool, turns ...turn) string {
		text, _ := f.sample(slices.Concat(s.opening, turns), nil, answerNext)
		return text
	}
	thoughtful := said(Assistant, answer)
	thoughtful.thinking = jinja.Literal(reasoning)
	s.answered = after(false, thoughtful)
	s.continued = after(true, said(Assistant, answer), said(User, followUp))
	s.reminded = after(true, said(Assistant, answer), said(System, reminder), said(User, followUp))
	return s, nil
}

// closesThinking matches </think>, with or without a namespace, and [/THINK].
var closesThinking = regexp.MustCompile(`</(\w+[:|])?think(:\w+)?>|\[/THINK\]`)

func (f *Format) findThinking(written string) {
	if _, ok := f.tokenizer.AddedToken("</think>"); ok {
		written += "</think>"
	}
	if f.thinkClose = closesThinking.FindString(written); f.thinkClose != "" {
		f.thinkOpen = strings.Replace(f.thinkClose, "/", "", 1)
	} else if strings.Contains(written, "<|channel>thought") {
		f.thinkOpen, f.thinkClose = "<|channel>thought", "<channel|>"
	}
}

// spelledAsControl matches <|name|>, also with DeepSeek's wide bars.
var spelledAsControl = regexp.MustCompile(`^<[|｜].+[|｜]>$`)

// findControls goes beyond the special tokens, because Qwen and others leave markup such as <think> and <tool_call>
// unmarked so that it shows when decoded. It cannot take every added token: some vocabularies add runs of spaces, HTML
// tags or words, which are ordinary text.
func (f *Format) findControls(written string) {
	f.controls = make(map[int]bool)
	found := make(map[int]bool)
	for _, id := range f.encode(written) {
		found[id] = true
	}
	for _, text := range append(f.tokenizer.ChatControlTokens(), f.thinkOpen, f.thinkClose) {
		if id, ok := f.tokenizer.AddedToken(text); ok {
			f.controls[id] = true
		}
	}
	for _, token := range f.tokenizer.AddedTokens() {
		if token.Special || spelledAsControl.MatchString(token.Content) || found[token.ID] && strings.TrimSpace(token.Content) != "" {
			f.controls[token.ID] = true
		}
	}
}

func (f *Format) findBOS(prompt string) {
	bos, ok := f.tokenizer.BOS()
	// BitNet 2B4T was trained with BOS, though neither its template nor every copy of its tokenizer adds one.
	if !ok && strings.Contains(prompt, "User: "+question+"<|eot_id|>Assistant:") {
		bos, ok = f.tokenizer.AddedToken(f.tokenizer.NamedTokens()["bos_token"])
	}
	if ok && !strings.HasPrefix(strings.TrimSpace(prompt), f.tokenizer.Decode([]int{bos})) {
		f.bos = []int{bos}
	}
}

// usualEnds end an answer in every model that has them, though many list only some.
var usualEnds = []string{"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"}

func (f *Format) findEnds(s samples) {
	f.ends = f.tokenizer.EndTokens()
	for _, text := range usualEnds {
		if id, ok := f.tokenizer.AddedToken(text); ok {
			f.ends = append(f.ends, id)
		}
	}
	// The template's own is the first control token after an answer, or else the first of the next turn. One that also
	// stands between the thinking and the answer would end too soon.
	_, afterLast, _ := strings.Cut(s.answered, answer)
	beforeNext := between(s.continued, answer, followUp)
	tooSoon := f.controlsIn(between(s.answered, reasoning, answer))
	candidates := slices.DeleteFunc(f.controlsIn(afterLast+beforeNext), func(id int) bool { return slices.Contains(tooSoon, id) })
	if len(candidates) > 0 {
		f.ends = append(f.ends, candidates[0])
	} else if strings.TrimSpace(beforeNext) != "" {
		f.stops = []string{strings.TrimRightFunc(beforeNext, unicode.IsSpace)}
	}
	slices.Sort(f.ends)
	f.ends = slices.Compact(f.ends)
}

// between returns "" unless text has both marks, in order.
func between(text, first, second string) string {
	_, rest, _ := strings.Cut(text, first)
	if inside, _, found := strings.Cut(rest, second); found {
		return inside
	}
	return ""
}

func (f *Format) encode(written string) []int {
	ids, _ := f.tokenizer.EncodeBare(written, nil) // a template writes valid UTF-8
	return ids
}

// controlsIn returns the first few control tokens of a template's text.
func (f *Format) controlsIn(text string) []int {
	const enough = 64
	ids := slices.DeleteFunc(f.encode(text), func(id int) bool { return !f.controls[id] })
	return ids[:min(len(ids), enough)]
}
