package tokenizer

import (
	"errors"
	"fmt"
	"slices"
)

const maxStages = 32

// A component is any normaliser, pre-tokenizer, post-processor or decoder of tokenizer.json.
type component struct {
	Type string `json:"type"`

	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`
	Decoders      []*component `json:"decoders"`

	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   *bool                          `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"` // true if absent

	Prepend       string `json:"prepend"`
	Content       string `json:"content"`
	Replacement   string `json:"replacement"`
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool  `json:"split"` // true if absent
	Start         uint   `json:"start"`
	Stop          uint   `json:"stop"`

	Single        []struct{ SpecialToken, Sequence *templateItem } `json:"single"`
	SpecialTokens map[string]struct {
		IDs []int `json:"ids"`
	} `json:"special_tokens"`
}

type templateItem struct {
	ID string `json:"id"`
}

// flatten appends c to list, with each Sequence replaced by its members.
func (c *component) flatten(list []*component) []*component {
	if c == nil {
		return list
	}
	if c.Type != "Sequence" {
		return append(list, c)
	}
	for _, member := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		list = member.flatten(list)
	}
	return list
}

func unsupported(what, name string) error {
	return unsupportedError(fmt.Sprintf("%s %.200q is not supported", what, name))
}

// overLimit is the error for what may be valid, but is larger than this package allows.
func overLimit(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

func (t *Tokenizer) setPostProcessor(postProcessor *component) error {
	templates := 0
	for _, c := range postProcessor.flatten(nil) {
		switch c.Type {
		case "ByteLevel": // changes only offsets
		case "TemplateProcessing":
			if templates++; templates > 1 {
				return unsupported("a second post_processor", c.Type)
			}
			if err := t.setTemplateProcessing(c); err != nil {
				return fmt.Errorf("post_processor: %w", err)
			}
		default:
			return unsupported("post_processor", c.Type)
		}
	}
	return nil
}

func (t *Tokenizer) setTemplateProcessing(c *component) error {
	const maxIDs = 64
	errShape := errors.New(`"single" must hold sequence A once, among special tokens`)
	side := &t.prefix
	for _, item := range c.Single {
		if item.Sequence != nil && item.Sequence.ID == "A" && side == &t.prefix {
			side = &t.suffix
			continue
		}
		if item.SpecialToken == nil {
			return errShape
		}
		token, ok := c.SpecialTokens[item.SpecialToken.ID]
		if !ok || slices.ContainsFunc(token.IDs, func(id int) bool { return id < 0 || id >= t.Size() }) {
			return fmt.Errorf("special token %.80q has no id in the vocabulary", item.SpecialToken.ID)
		}
		if *side = append(*side, token.IDs...); len(*side) > maxIDs {
			return overLimit("it adds more than %d tokens", maxIDs)
		}
	}
	if side != &t.suffix {
		return errShape
	}
	return nil
}
