package gguf

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// PreSentencePiece is the tokenizer.ggml.pre of a vocabulary that is not byte-level, and splits no text.
const PreSentencePiece = "default"

// A stage is the part of a normaliser or pre-tokenizer that decides what it does.
type stage struct {
	Type             string                         `json:"type"`
	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         bool                           `json:"use_regex"`
	Split            bool                           `json:"split"`
	Prepend          string                         `json:"prepend"`
	Content          string                         `json:"content"`
}

// stagesOf returns the stages of a component of tokenizer.json, with each Sequence replaced by its members.
func stagesOf(component json.RawMessage) (stages []stage, err error) {
	if len(component) == 0 || string(component) == "null" {
		return nil, nil
	}
	var sequence struct {
		Normalizers   []json.RawMessage `json:"normalizers"`
		PreTokenizers []json.RawMessage `json:"pretokenizers"`
	}
	s := stage{UseRegex: true, Split: true}
	if err := errors.Join(pyjson.Unmarshal(component, &s), pyjson.Unmarshal(component, &sequence)); err != nil {
		return nil, err
	}
	if s.Type != "Sequence" {
		return []stage{s}, nil
	}
	for _, member := range slices.Concat(sequence.Normalizers, sequence.PreTokenizers) {
		inner, err := stagesOf(member)
		if err != nil {
			return nil, err
		}
		stages = append(stages, inner...)
	}
	return stages, nil
}

// PreOf returns the tokenizer.ggml.pre under which llama.cpp cuts text as a
// tokenizer.json does. It is the reverse of splitterOf, except that llama.cpp
// never applies NFC, so that stage is passed over.
func PreOf(normalizer, preTokenizer json.RawMessage) (string, error) {
	normalizing, err := stagesOf(normalizer)
	if err != nil {
		return "", err
	}
	stages, err := stagesOf(preTokenizer)
	if err != nil {
		return "", err
	}
	normalizing = slices.DeleteFunc(normalizing, func(s stage) bool { return s.Type == "NFC" })
	isOther := func(s stage) bool { return !marksSpaces(s) }
	if all := slices.Concat(normalizing, stages); len(all) > 0 && !slices.ContainsFunc(all, isOther) {
		return PreSentencePiece, nil
	}
	if len(normalizing) > 0 {
		return "", fmt.Errorf("it has no normaliser %s", normalizing[0].Type)
	}
	for _, pre := range []string{"llama-bpe", "qwen2", "qwen35", "gpt-2", "smollm", "falcon", "falcon3"} {
		known, _ := splitterOf(pre)
		text, _ := json.Marshal(object{"type": "Sequence", "pretokenizers": known.stages}) // our own stages encode, and decode
		if theirs, _ := stagesOf(text); slices.Equal(stages, theirs) {
			return pre, nil
		}
	}
	return "", errors.New("none of its pre-tokenizers splits text as this one does")
}

// IgnoresMerges reports whether a tokenizer.ggml.pre implies ignore_merges.
func IgnoresMerges(pre string) bool {
	s, _ := splitterOf(pre)
	return s.ignoreMerges
}

// marksSpaces reports whether a stage only writes spaces as SentencePiece does.
func marksSpaces(s stage) bool {
	const mark = "\u2581"
	return s.Type == "Prepend" && s.Prepend == mark || s.Type == "Replace" && s.Pattern.String == " " && s.Content == mark ||
		s.Type == "Metaspace" && !s.Split
}
