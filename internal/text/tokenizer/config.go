package tokenizer

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// config is tokenizer_config.json, with what the other files beside the vocabulary add to it.
type config struct {
	SplitSpecial bool            `json:"split_special_tokens"`
	Added        map[int]Added   `json:"added_tokens_decoder"`
	Template     defaultTemplate `json:"chat_template"`
	ChatControls []string        `json:"chat_control_tokens"`
	AddBOS       *bool           `json:"add_bos_token"`

	// tokenizer.json settles these itself.
	AddEOS         bool  `json:"add_eos_token"`
	AddPrefixSpace *bool `json:"add_prefix_space"`
	Legacy         *bool `json:"legacy"`

	specialTokens
	olderAdded map[string]int // added_tokens.json
	generation generationFile
}

func readConfig(fsys fs.FS) (*config, error) {
	c := &config{specialTokens: specialTokens{named: make(map[string]Added)}}
	err := cmp.Or(
		readOptionalJSON(fsys, "tokenizer_config.json", c, keyReader(c.readKey)),
		readOptionalJSON(fsys, "generation_config.json", &c.generation))
	// As in transformers, the two older files count only where added_tokens_decoder is missing, and then they win.
	if err == nil && c.Added == nil {
		err = cmp.Or(
			readOptionalJSON(fsys, "special_tokens_map.json", keyReader(c.readKey)),
			readOptionalJSON(fsys, "added_tokens.json", &c.olderAdded))
	}
	if err != nil {
		return nil, err
	}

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

// specialTokens are the tokens that the configuration calls special.
type specialTokens struct {
	named map[string]Added // by key, such as "eos_token"
	extra []Added
}

// standardNames are in the order in which transformers numbers those that the vocabulary lacks.
var standardNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// readKey takes any key of a file. A model may name tokens of its own, such as "image_token".
func (s *specialTokens) readKey(key string, value []byte) error {
	isList := key == "additional_special_tokens" || key == "extra_special_tokens"
	switch {
	case isList && value[0] == '{':
		return pyjson.Unmarshal(value, &s.named)
	case isList:
		var list []Added
		err := pyjson.Unmarshal(value, &list)
		s.extra = append(s.extra, list...)
		return err
	case string(value) == "null":
		delete(s.named, key)
	case slices.Contains(standardNames, key) || strings.HasSuffix(key, "_token") && (value[0] == '"' || value[0] == '{'):
		var token Added
		err := pyjson.Unmarshal(value, &token)
		s.named[key] = token
		return err
	}
	return nil
}

// A keyReader is called for each member of an object, null included.
type keyReader func(key string, value []byte) error

func (read keyReader) readAll(text []byte) error {
	var object rawObject
	if err := pyjson.Unmarshal(text, &object); err != nil {
		return err
	}
	last := maps.Collect(pyjson.Members(object))
	for _, key := range slices.Sorted(maps.Keys(last)) {
		if err := read(key, last[key]); err != nil {
			return pyjson.Within(key, err)
		}
	}
	return nil
}

type rawObject []byte

func (r *rawObject) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return pyjson.Mismatch(data, "an object")
	}
	*r = data
	return nil
}

// extend appends to a vocabulary's own added tokens those that transformers adds from the configuration.
func (c *config) extend(tokens []Added) []Added {
	listed, special := make(map[string]bool), make(map[string]bool)
	for _, token := range tokens {
		listed[token.Content] = true
	}
	for _, token := range c.named {
		special[token.Content] = true
	}
	for _, id := range slices.Sorted(maps.Keys(c.Added)) {
		tokens = append(tokens, c.Added[id])
		listed[c.Added[id].Content] = true
	}
	for i, token := range tokens {
		tokens[i].Special = token.Special || special[token.Content]
		tokens[i].Normalized = cmp.Or(token.Normalized, pointerTo(!token.Special))
	}

	add := func(token Added) {
		if !listed[token.Content] {
			tokens, listed[token.Content] = append(tokens, token), true
		}
	}
	for _, token := range c.extra {
		special[token.Content] = true
	}
	byID := func(a, b string) int { return cmp.Or(cmp.Compare(c.olderAdded[a], c.olderAdded[b]), cmp.Compare(a, b)) }
	for _, text := range slices.SortedFunc(maps.Keys(c.olderAdded), byID) {
		add(Added{Content: text, Special: special[text]})
	}
	var rest []Added
	for _, key := range slices.Concat(standardNames, slices.Sorted(maps.Keys(c.named))) {
		rest = append(rest, c.named[key])
	}
	for _, token := range append(rest, c.extra...) {
		token.Special = true
		add(token)
	}
	return tokens
}

func pointerTo[T any](v T) *T { return &v }

func (t *Tokenizer) configure(c *config) {
	t.template = string(c.Template)
	t.chatControls = c.ChatControls
	t.splitSpecial = c.SplitSpecial
	t.generation = c.generation
	t.named = make(map[string]string)
	for key, token := range c.named {
		t.named[key] = token.Content
	}
	if len(t.prefix) > 0 {
		t.bos = t.prefix[:1]
	} else if c.AddBOS != nil && *c.AddBOS {
		t.bos = t.namedID(c, "bos_token")
	}
	t.ends = t.namedID(c, "eos_token")
	for _, id := range c.generation.EOS {
		t.ends = append(t.ends, int(min(id, 1<<31-1)))
	}
	// A document ends with these in every model that has them, though GGUF files and some configurations list neither.
	for _, text := range []string{"<|endoftext|>", "<|end_of_text|>"} {
		if token, ok := t.added[text]; ok && token.Special {
			t.ends = append(t.ends, token.ID)
		}
	}
	slices.Sort(t.ends)
	t.ends = slices.Compact(t.ends)
}

// namedID returns one id, or none if the configuration lacks the key.
func (t *Tokenizer) namedID(c *config, key string) []int {
	if token, ok := t.added[c.named[key].Content]; ok {
		return []int{token.ID}
	}
	return nil
}

// A oneOrList is written as a list, or as its only item.
type oneOrList[T any] []T

func (l *oneOrList[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return pyjson.Unmarshal(data, (*[]T)(l))
	}
	*l = make([]T, 1)
	return pyjson.Unmarshal(data, &(*l)[0])
}

// A defaultTemplate is written as a string, or as the entry named "default" in a list or an object.
type defaultTemplate string

func (d *defaultTemplate) UnmarshalJSON(data []byte) error {
	var list []struct {
		Name     string `json:"name"`
		Template string `json:"template"`
	}
	switch data[0] {
	case '{':
		var byName map[string]string
		err := pyjson.Unmarshal(data, &byName)
		*d = defaultTemplate(byName["default"])
		return err
	case '[':
		err := pyjson.Unmarshal(data, &list)
		for _, entry := range list {
			if entry.Name == "default" {
				*d = defaultTemplate(entry.Template)
			}
		}
		return err
	}
	return pyjson.Unmarshal(data, (*string)(d))
}
