package tokenizer

import (
	"cmp"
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
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"` // true if absent

	Single        []struct{ SpecialToken, Sequence *struct{ ID string } } `json:"single"`
	SpecialTokens map[string]struct{ IDs []int }                          `json:"special_tokens"`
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

type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

func (t *Tokenizer) setNormalizer(normalizer *component) error {
	for _, c := range normalizer.flatten(nil) {
		if c.Type != "NFC" {
			return unsupported("normalizer", c.Type)
		}
		t.nfc = true
	}
	return nil
}

func (t *Tokenizer) setStages(preTokenizer *component) error {
	components := preTokenizer.flatten(nil)
	if len(components) > maxStages {
		return fmt.Errorf("pre_tokenizer has %d stages; the limit is %d", len(components), maxStages)
	}
	byteLevels := 0
	for _, c := range components {
		s, err := c.stage()
		if err != nil {
			return err
		}
		t.stages = append(t.stages, s)
		if c.Type == "ByteLevel" {
			byteLevels++
		}
	}
	if byteLevels != 1 {
		return fmt.Errorf("pre_tokenizer has %d ByteLevel stages; only byte-level BPE, with one, is supported", byteLevels)
	}
	return nil
}

func (c *component) stage() (stage, error) {
	switch c.Type {
	case "ByteLevel":
		return byteLevel(c.AddPrefixSpace, c.UseRegex == nil || *c.UseRegex), nil
	case "Digits":
		return isolate(matchSet(&characters().digit, !c.IndividualDigits)), nil
	case "Punctuation":
		behavior := cmp.Or(c.Behavior, "Isolated")
		if behavior != "Isolated" && behavior != "Contiguous" {
			return nil, unsupported("Punctuation behavior", behavior)
		}
		return isolate(matchSet(&characters().punctuation, behavior == "Contiguous")), nil
	case "Split":
		match := matcherFor(c.Pattern.Regex)
		switch {
		case match == nil:
			return nil, unsupported("Split pattern", cmp.Or(c.Pattern.Regex, c.Pattern.String))
		case c.Behavior != "Isolated":
			return nil, unsupported("Split behavior", c.Behavior)
		case c.Invert:
			return nil, unsupported("Split option", "invert")
		}
		return isolate(match), nil
	}
	return nil, unsupported("pre_tokenizer", c.Type)
}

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
			return fmt.Errorf("it adds more than %d tokens", maxIDs)
		}
	}
	if side != &t.suffix {
		return errShape
	}
	return nil
}

func checkDecoder(decoder *component) error {
	components := decoder.flatten(nil)
	for _, c := range components {
		if c.Type != "ByteLevel" {
			return unsupported("decoder", c.Type)
		}
	}
	if len(components) != 1 {
		return errors.New("the decoder must be one ByteLevel stage")
	}
	return nil
}
