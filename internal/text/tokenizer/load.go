package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

const maxSectionBytes = 2 << 20

type tokenizerFile struct {
	// Truncation and padding are left unread: transformers turns both off unless its caller asks for them.
	AddedTokens   section[[]Added]    `json:"added_tokens"`
	Normalizer    section[*component] `json:"normalizer"`
	PreTokenizer  section[*component] `json:"pre_tokenizer"`
	PostProcessor section[*component] `json:"post_processor"`
	Decoder       section[*component] `json:"decoder"`
	Model         modelFile           `json:"model"`
}

// A section is a part of the file with a size limit of its own, because it can grow a hundredfold when decoded.
type section[T any] struct{ value T }

func (s *section[T]) UnmarshalJSON(data []byte) error {
	if len(data) > maxSectionBytes {
		return overLimit("%d bytes is over the limit of %d", len(data), maxSectionBytes)
	}
	return pyjson.Unmarshal(data, &s.value)
}

// LoadFS reads a vocabulary, and the configuration files and chat template beside it. An error names the file, in the
// folder that fsys's String method gives, if it has one. The error matches fs.ErrNotExist if there is no tokenizer,
// and errors.ErrUnsupported for what is valid but not implemented.
func LoadFS(fsys fs.FS) (*Tokenizer, error) {
	name, parse := jsonName, parseJSON
	data, err := readText(fsys, name, maxTokenizerBytes)
	if errors.Is(err, fs.ErrNotExist) {
		if model, modelErr := readFile(fsys, modelName, maxTokenizerBytes); !errors.Is(modelErr, fs.ErrNotExist) {
			name, parse, data, err = modelName, parseSentencePiece, model, modelErr
		}
	}
	if err != nil {
		return nil, err
	}
	c, err := readConfig(fsys)
	if err != nil {
		return nil, err
	}
	t, err := parse(data, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pathOf(fsys, name), err)
	}
	return t, nil
}

func parseJSON(data []byte, c *config) (*Tokenizer, error) {
	var file tokenizerFile
	if err := pyjson.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	t := new(Tokenizer)
	for _, step := range []func() error{
		file.Model.check,
		func() error { return t.setNormalizers(file.Normalizer.value) },
		func() error { return t.setStages(file.PreTokenizer.value) },
		func() error { return t.setDecoder(file.Decoder.value) },
		func() error { return t.setModel(&file.Model) },
		func() error { return t.addTokens(c.extend(file.AddedTokens.value)) },
		func() error { return t.setPostProcessor(file.PostProcessor.value) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	t.configure(c)
	return t, nil
}
