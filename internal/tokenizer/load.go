package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/regular"
)

const (
	maxTokenizerBytes = 64 << 20
	maxSectionBytes   = 2 << 20
	maxConfigBytes    = 8 << 20
)

type tokenizerFile struct {
	// Truncation and padding are left unread: transformers turns both off unless its caller asks for them.
	AddedTokens   section[[]addedToken] `json:"added_tokens"`
	Normalizer    section[*component]   `json:"normalizer"`
	PreTokenizer  section[*component]   `json:"pre_tokenizer"`
	PostProcessor section[*component]   `json:"post_processor"`
	Decoder       section[*component]   `json:"decoder"`
	Model         modelFile             `json:"model"`
}

// A section is a part of the file with a size limit of its own, because it can grow a hundredfold when decoded.
type section[T any] struct{ value T }

func (s *section[T]) UnmarshalJSON(data []byte) error {
	if len(data) > maxSectionBytes {
		return fmt.Errorf("the added tokens or a stage take %d bytes; the limit is %d", len(data), maxSectionBytes)
	}
	return json.Unmarshal(data, &s.value)
}

// Load reads a tokenizer.json, or the one in a folder, and the configuration files and chat template beside it.
// An error names the file, and matches fs.ErrNotExist if there is no tokenizer at path.
func Load(path string) (*Tokenizer, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "tokenizer.json")
	}
	data, err := readText(path, maxTokenizerBytes)
	if err != nil {
		return nil, err
	}
	c, err := readConfig(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	t, err := parse(data, c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func parse(data []byte, c *config) (*Tokenizer, error) {
	var file tokenizerFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	t := new(Tokenizer)
	for _, step := range []func() error{
		file.Model.check,
		func() error { return t.setNormalizer(file.Normalizer.value) },
		func() error { return t.setStages(file.PreTokenizer.value) },
		func() error { return checkDecoder(file.Decoder.value) },
		func() error { return t.setModel(&file.Model) },
		func() error { return t.addTokens(c.extend(file.AddedTokens.value, file.Model.Vocab)) },
		func() error { return t.setPostProcessor(file.PostProcessor.value) },
		func() error { return t.configure(c) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// readText returns a UTF-8 file without its byte order mark.
func readText(path string, limit int) ([]byte, error) {
	data, err := regular.ReadFile(path, limit)
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, fmt.Errorf("%s: a Git LFS pointer, not the file itself", path)
	case !utf8.Valid(data):
		return nil, fmt.Errorf("%s: not UTF-8 text", path)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}

// readOptionalJSON leaves v alone if the file does not exist.
func readOptionalJSON(path string, v any) error {
	data, err := readText(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
