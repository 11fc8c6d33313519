package gguf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/spm"
)

const (
	endOfTurn = "<|eot_id|>"

	// template2B4T is the chat format that BitNet 2B4T was trained on.
	template2B4T = "{% for message in messages %}{{ message['role'] | capitalize }}: {{ message['content'] | trim }}" + endOfTurn +
		"{% endfor %}{% if add_generation_prompt %}{{ 'Assistant: ' }}{% endif %}"
)

// stopTokens end a reply in the models that have them, whether the file says so or not.
var stopTokens = [...]string{"<|end_of_text|>", endOfTurn, "<|eom_id|>", "<|im_end|>"}

// vocabulary is a file's tokens and what it says about them.
type vocabulary struct {
	tokens []string
	types  []spm.Kind
	roles  map[string]int // the ids of "bos", "eos" and "pad"
	stops  []int
}

// buildTokenizer writes the tokenizer's files. The weights are of use without
// them, so a tokenizer that cannot be rebuilt faithfully is left out with a warning.
func (m *importer) buildTokenizer() error {
	v := m.readVocabulary()
	for role, id := range v.roles {
		m.config[role+"_token_id"] = id
	}
	if len(v.tokens) == 0 {
		return nil
	}
	settings := object{"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false}
	name, file, err := m.vocabularyFile(v, settings)
	if err != nil {
		m.Warnf("no tokenizer is written: %v; copy the original model's tokenizer files into the .tokenizer folder", err)
		return nil
	}
	generation := object{}
	for role, id := range v.roles {
		settings[role+"_token"], generation[role+"_token_id"] = v.tokens[id], id
	}
	if len(v.stops) > 1 {
		generation["eos_token_id"] = v.stops
	}
	m.describeSampling(generation)
	if template := m.chatTemplate(v); template != "" {
		settings["chat_template"] = template
	}
	m.Tokenizer = map[string][]byte{name: file}
	for name, contents := range map[string]object{"tokenizer_config.json": settings, "generation_config.json": generation} {
		if m.Tokenizer[name], err = marshal(contents); err != nil {
			return err
		}
	}
	return nil
}

// vocabularyFile returns the name and contents of the file that holds the tokens. It may add to settings.
func (m *importer) vocabularyFile(v vocabulary, settings object) (name string, file []byte, err error) {
	switch model := get(m.meta, "tokenizer.ggml.model", ""); model {
	case "llama":
		file, err = m.sentencePiece(v, settings)
		return "tokenizer.model", file, err
	case "gpt2":
		file, err = m.byteLevelBPE(v)
		return "tokenizer.json", file, err
	default:
		return "", nil, fmt.Errorf("tokenizer.ggml.model is %q, which is neither byte-level BPE nor SentencePiece's", model)
	}
}

func (m *importer) readVocabulary() vocabulary {
	v := vocabulary{tokens: get[[]string](m.meta, "tokenizer.ggml.tokens", nil), roles: make(map[string]int)}
	v.types = make([]spm.Kind, len(v.tokens))
	types := get(m.meta, "tokenizer.ggml.token_type", numbers{})
	for id := range min(len(v.types), types.len()) {
		kind, _ := types.at(id).(int64)
		v.types[id] = spm.Kind(kind)
	}
	if prefix := v.removePrefix(); prefix != "" {
		m.Warnf("the file spells every control token with %q in front, which is removed", prefix)
	}
	// Files use -1 for "none", in signed and in unsigned types.
	idOf := func(role string) (int, bool) {
		id := get(m.meta, "tokenizer.ggml."+role+"_token_id", int64(-1))
		return int(id), id >= 0 && id < int64(len(v.tokens))
	}
	for _, role := range []string{"bos", "eos"} {
		if id, ok := idOf(role); ok {
			v.roles[role], v.types[id] = id, spm.Control
		}
	}
	// Naming an ordinary token as the padding would change how text is split.
	if id, ok := idOf("padding"); ok && v.types[id] == spm.Control {
		v.roles["pad"] = id
	}
	for _, role := range []string{"eos", "eot", "eom"} {
		if id, ok := idOf(role); ok {
			v.stops = append(v.stops, id)
		}
	}
	for _, token := range stopTokens {
		if id := slices.Index(v.tokens, token); id >= 0 {
			v.stops = append(v.stops, id)
		}
	}
	slices.Sort(v.stops)
	v.stops = slices.Compact(v.stops)
	for _, id := range v.stops {
		v.types[id] = spm.Control
	}
	return v
}

// role returns the id of "bos", "eos" or "pad", or -1.
func (v vocabulary) role(name string) int {
	if id, ok := v.roles[name]; ok {
		return id
	}
	return -1
}

func (v vocabulary) isAdded(id int) bool {
	return v.types[id] == spm.Control || v.types[id] == spm.UserDefined
}

func (v vocabulary) addedToken(id int) object {
	return object{
		"content": v.tokens[id], "special": v.types[id] == spm.Control,
		"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
	}
}

// used returns the number of tokens without the unused ones at the end.
func (v vocabulary) used() int {
	end := len(v.tokens)
	for end > 0 && v.types[end-1] == spm.Unused {
		end--
	}
	return end
}

// removePrefix repairs the work of a converter that encoded and decoded each added token, which put BOS in front.
// The sign is a control token that every other control token starts with, once it is halved if it is doubled.
// It returns the prefix, or "" if there was none.
func (v *vocabulary) removePrefix() string {
	var controls []string
	for id, token := range v.tokens {
		if v.types[id] == spm.Control {
			controls = append(controls, token)
		}
	}
	if len(controls) < 2 {
		return ""
	}
	shared := slices.Min(controls)
	for last := slices.Max(controls); !strings.HasPrefix(last, shared); {
		shared = shared[:len(shared)-1]
	}
	end := strings.IndexByte(shared, '>') + 1
	prefix := shared[:end]
	if end == 0 || !slices.ContainsFunc(controls, func(c string) bool { return c == prefix || withoutPrefix(c, prefix) == prefix }) {
		return ""
	}
	v.tokens = slices.Clone(v.tokens)
	for id, token := range v.tokens {
		if v.isAdded(id) && token != prefix {
			v.tokens[id] = withoutPrefix(token, prefix)
		}
	}
	return prefix
}

// withoutPrefix also removes the space that a SentencePiece-style decoder leaves between the prefix and a tag.
func withoutPrefix(token, prefix string) string {
	if strings.HasPrefix(token, prefix+" <") {
		prefix += " "
	}
	return strings.TrimPrefix(token, prefix)
}

// chatTemplate returns the file's template, except that Microsoft's converter
// stores a placeholder on which 2B4T was never trained.
func (m *importer) chatTemplate(v vocabulary) string {
	template := get(m.meta, "tokenizer.chat_template", "")
	if !m.arch.is2B4T || !slices.Contains(v.tokens, endOfTurn) || template != "" && !strings.Contains(template, "BITNETAssistant") {
		return template
	}
	if template != "" {
		m.Warnf("the file's chat template is a placeholder, so BitNet 2B4T's own is written instead")
	}
	return template2B4T
}

func (m *importer) byteLevelBPE(v vocabulary) ([]byte, error) {
	pre := get(m.meta, "tokenizer.ggml.pre", "default")
	if pre == "default" && (m.arch.is2B4T || slices.Contains(v.tokens, "<|begin_of_text|>")) {
		pre = "llama-bpe"
	}
	split, known := splitterOf(pre)
	if !known {
		return nil, fmt.Errorf("the rules of tokenizer.ggml.pre %q are unknown", pre)
	}
	vocab, added, err := v.partition()
	if err != nil {
		return nil, err
	}
	var before, after []int
	if bos, ok := v.roles["bos"]; ok && get(m.meta, "tokenizer.ggml.add_bos_token", split.addsBOS) {
		before = []int{bos}
	}
	if eos, ok := v.roles["eos"]; ok && get(m.meta, "tokenizer.ggml.add_eos_token", false) {
		after = []int{eos}
	}
	return marshal(object{
		"version": "1.0", "added_tokens": added, "normalizer": split.normalizer,
		"pre_tokenizer":  object{"type": "Sequence", "pretokenizers": split.stages},
		"post_processor": v.surround(before, after), "decoder": byteLevel(true),
		"model": object{"type": "BPE", "ignore_merges": split.ignoreMerges, "vocab": vocab, "merges": get(m.meta, "tokenizer.ggml.merges", []string{})},
	})
}

// partition returns the BPE vocabulary and the added tokens. Readers number
// the added tokens that follow the vocabulary one after another, so only the
// unused ones at the very end can be left out.
func (v vocabulary) partition() (vocab map[string]int, added []object, err error) {
	end := v.used()
	vocab, added = make(map[string]int, end), []object{}
	for id, token := range v.tokens[:end] {
		if _, twice := vocab[token]; twice || token == "" || !utf8.ValidString(token) {
			return nil, nil, fmt.Errorf("token %d, %q, is repeated, empty or not UTF-8", id, token)
		}
		vocab[token] = id
		if v.isAdded(id) {
			entry := v.addedToken(id)
			entry["id"] = id
			added = append(added, entry)
		}
	}
	for end > 0 && v.isAdded(end-1) {
		end--
	}
	maps.DeleteFunc(vocab, func(_ string, id int) bool { return id >= end })
	return vocab, added, nil
}

// surround returns the post-processor that puts tokens before and after each text, or nil if there are none.
func (v vocabulary) surround(before, after []int) any {
	if len(before)+len(after) == 0 {
		return nil
	}
	special := object{}
	tokens := func(ids []int, typeID int) (items []object) {
		for _, id := range ids {
			token := v.tokens[id]
			special[token] = object{"id": token, "ids": []int{id}, "tokens": []string{token}}
			items = append(items, object{"SpecialToken": object{"id": token, "type_id": typeID}})
		}
		return items
	}
	text := func(name string, typeID int) []object {
		return slices.Concat(tokens(before, typeID), []object{{"Sequence": object{"id": name, "type_id": typeID}}}, tokens(after, typeID))
	}
	return object{"type": "TemplateProcessing", "single": text("A", 0), "pair": append(text("A", 0), text("B", 1)...), "special_tokens": special}
}
