package llm

import (
	"io/fs"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// text is what turns a model's text into tokens and back.
type text struct {
	tokenizer *tokenizer.Tokenizer // nil with Options.NoTokenizer

	// These are made when they are first needed.
	format     func() (*chat.Format, error)
	vocabulary func() *schema.Vocabulary
}

var errNoTokenizer = badRequest("the model was loaded without a tokenizer, so it takes only token ids")

func (t *text) load(f *tritfmt.File, files fs.FS, o Options, vocab int) (err error) {
	if o.NoTokenizer {
		return nil
	}
	switch {
	case files != nil:
	case o.Tokenizer != "":
		files, err = tokenizer.FS(o.Tokenizer)
	default:
		files, err = bundle.Find(f)
	}
	if err != nil {
		return err
	}
	t.tokenizer, err = tokenizer.LoadFS(files)
	// A template that cannot be used is no reason to refuse a plain prompt.
	t.format = sync.OnceValues(func() (*chat.Format, error) { return chat.New(t.tokenizer) })
	t.vocabulary = sync.OnceValue(func() *schema.Vocabulary { return schema.NewVocabulary(t.tokenizer, vocab) })
	return err
}

// Encode returns the ids of a text, with BOS if the tokenizer adds one. Special tokens
// that the text spells out are recognised, so put a user's words in a [Message] instead.
func (m *Model) Encode(text string) ([]int, error) {
	return m.encode(text, (*tokenizer.Tokenizer).Encode)
}

// EncodeBare is [Model.Encode] without BOS, or any other token that the tokenizer adds around a text.
func (m *Model) EncodeBare(text string) ([]int, error) {
	return m.encode(text, (*tokenizer.Tokenizer).EncodePiece)
}

func (m *Model) encode(text string, with func(*tokenizer.Tokenizer, string) ([]int, error)) ([]int, error) {
	if m.text.tokenizer == nil {
		return nil, errNoTokenizer
	}
	ids, err := with(m.text.tokenizer, text)
	if err != nil {
		return nil, requestError{err}
	}
	return ids, nil
}

// Decode returns the text of ids, as valid UTF-8. An id that the tokenizer lacks gives none.
func (m *Model) Decode(ids []int) string {
	if m.text.tokenizer == nil {
		return ""
	}
	return m.text.tokenizer.Decode(ids)
}

// TokenBytes returns a token's spelling, which may be part of a character. An id that the tokenizer lacks has none.
func (m *Model) TokenBytes(id int) []byte {
	if m.text.tokenizer == nil {
		return nil
	}
	return m.text.tokenizer.AppendBytes(nil, id)
}
