package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/tritfmt/tritfmt/internal/pyjson"
)

// config is tokenizer_config.json, with what the other files beside tokenizer.json add to it.
type config struct {
	BOS          namedToken         `json:"bos_token"`
	EOS          namedToken         `json:"eos_token"`
	Pad          namedToken         `json:"pad_token"`
	Unknown      namedToken         `json:"unk_token"`
	Sep          namedToken         `json:"sep_token"`
	Class        namedToken         `json:"cls_token"`
	Mask         namedToken         `json:"mask_token"`
	AddBOS       bool               `json:"add_bos_token"`
	SplitSpecial bool               `json:"split_special_tokens"`
	Added        map[int]addedToken `json:"added_tokens_decoder"`
	Template     defaultTemplate    `json:"chat_template"`

	ends       idList
	generation Generation
}

func readConfig(fsys fs.FS) (*config, error) {
	c := new(config)
	if err := readOptionalJSON(fsys, "tokenizer_config.json", c); err != nil {
		return nil, err
	}
	var generation struct {
		EOS     idList     `json:"eos_token_id"`
		Stop    stringList `json:"stop_strings"`
		Penalty float64    `json:"repetition_penalty"`
	}
	if err := readOptionalJSON(fsys, "generation_config.json", &generation); err != nil {
		return nil, err
	}
	c.ends, c.generation = generation.EOS, Generation{generation.Stop, generation.Penalty}

	// As in transformers, chat_template.jinja overrides the configuration. chat_template.json is the last resort.
	source, err := readText(fsys, "chat_template.jinja", maxConfigBytes)
	switch {
	case err == nil:
		c.Template = defaultTemplate(source)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case c.Template == "":
		var separate config
		if err := readOptionalJSON(fsys, "chat_template.json", &separate); err != nil {
			return nil, err
		}
		c.Template = separate.Template
	}
	return c, nil
}

func (c *config) named() map[string]string {
	named := make(map[string]string)
	for key, text := range map[string]namedToken{
		"bos_token": c.BOS, "eos_token": c.EOS, "pad_token": c.Pad, "unk_token": c.Unknown,
		"sep_token": c.Sep, "cls_token": c.Class, "mask_token": c.Mask,
	} {
		if text != "" {
			named[key] = string(text)
		}
	}
	return named
}

// extend appends to tokenizer.json's added tokens those that transformers adds from the configuration.
func (c *config) extend(tokens []addedToken, vocab vocabFile) []addedToken {
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		token := c.Added[id]
		token.ID = id
		tokens = append(tokens, token)
	}
	for _, text := range slices.Sorted(maps.Values(c.named())) {
		id, known := vocab[text]
		if known && !slices.ContainsFunc(tokens, func(a addedToken) bool { return a.Content == text }) {
			tokens = append(tokens, addedToken{ID: int(id), Content: text, Special: true})
		}
	}
	return tokens
}

func (t *Tokenizer) configure(c *config) error {
	if c.SplitSpecial {
		return unsupported("tokenizer_config.json option", "split_special_tokens")
	}
	t.template, t.generation = string(c.Template), c.generation
	t.named = c.named()

	bos, err := t.namedID("bos_token")
	if err != nil {
		return err
	}
	if len(t.prefix) > 0 {
		t.bos = t.prefix[:1]
	} else if c.AddBOS {
		t.bos = bos
	}
	eos, err := t.namedID("eos_token")
	if err != nil {
		return err
	}
	t.ends = slices.Concat(eos, []int(c.ends))
	slices.Sort(t.ends)
	t.ends = slices.Compact(t.ends)
	return nil
}

// namedID returns one id, or none if the configuration lacks the key.
func (t *Tokenizer) namedID(key string) ([]int, error) {
	text, named := t.named[key]
	if !named {
		return nil, nil
	}
	id, ok := t.id(text)
	if !ok {
		return nil, fmt.Errorf("tokenizer_config.json's %s %.80q is not in the vocabulary", key, text)
	}
	return []int{id}, nil
}

// A namedToken is written as a string or as an object with "content".
type namedToken string

func (n *namedToken) UnmarshalJSON(data []byte) error {
	var token addedToken
	if json.Unmarshal(data, &token.Content) != nil && json.Unmarshal(data, &token) != nil {
		return errors.New("a named token must be a string or an object with content")
	}
	*n = namedToken(token.Content)
	return nil
}

// An idList is written as one id or as a list.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error {
	var ids []int
	if json.Unmarshal(data, &ids) != nil {
		ids = []int{none}
		_ = json.Unmarshal(data, &ids[0]) // a failure leaves none, which is refused below
	}
	if slices.ContainsFunc(ids, func(id int) bool { return id < 0 }) {
		return errors.New("eos_token_id must be a token id or a list of them")
	}
	*l = ids
	return nil
}

// A stringList is written as one string or as a list.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*l = stringList{string(pyjson.Unquote(data))}
		return nil
	}
	return pyjson.Unmarshal(data, (*[]string)(l))
}

// A defaultTemplate is written as a string, or as the entry named "default" in a list.
type defaultTemplate string

func (d *defaultTemplate) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(d)) == nil {
		return nil
	}
	var list []struct{ Name, Template string }
	if json.Unmarshal(data, &list) != nil {
		return errors.New("chat_template must be a string or a list of named templates")
	}
	for _, entry := range list {
		if entry.Name == "default" {
			*d = defaultTemplate(entry.Template)
		}
	}
	return nil
}
