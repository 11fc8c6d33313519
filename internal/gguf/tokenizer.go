package gguf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// The token types that set a token apart from the vocabulary's ordinary ones.
const (
	tokenControl     = 3
	tokenUserDefined = 4
	tokenUnused      = 5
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
	types  []int64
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
	tokenizer, err := m.tokenizerJSON(v)
	if err != nil {
		m.warnf("no tokenizer is written: %v; copy the original model's tokenizer files into the .tokenizer folder", err)
		return nil
	}

	settings := object{"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false}
	generation := object{}
	for role, id := range v.roles {
		settings[role+"_token"], generation[role+"_token_id"] = v.tokens[id], id
	}
	if len(v.stops) > 1 {
		generation["eos_token_id"] = v.stops
	}
	if template := m.chatTemplate(v); template != "" {
		settings["chat_template"] = template
	}
	m.Tokenizer = make(map[string][]byte)
	for name, contents := range map[string]object{"tokenizer.json": tokenizer, "tokenizer_config.json": settings, "generation_config.json": generation} {
		if m.Tokenizer[name], err = marshal(contents); err != nil {
			return err
		}
	}
	return nil
}

func (m *importer) readVocabulary() vocabulary {
	v := vocabulary{tokens: get[[]string](m.meta, "tokenizer.ggml.tokens", nil), roles: make(map[string]int)}
	v.types = make([]int64, len(v.tokens))
	types := get(m.meta, "tokenizer.ggml.token_type", numbers{})
	for id := range min(len(v.types), types.len()) {
		v.types[id], _ = types.at(id).(int64)
	}
	// Files use -1 for "none", in signed and in unsigned types.
	idOf := func(role string) (int, bool) {
		id := get(m.meta, "tokenizer.ggml."+role+"_token_id", int64(-1))
		return int(id), id >= 0 && id < int64(len(v.tokens))
	}
	for _, role := range []string{"bos", "eos"} {
		if id, ok := idOf(role); ok {
			v.roles[role], v.types[id] = id, tokenControl
		}
	}
	// Naming an ordinary token as the padding would change how text is split.
	if id, ok := idOf("padding"); ok && v.types[id] == tokenControl {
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
		v.types[id] = tokenControl
	}
	return v
}

// chatTemplate returns the file's template, except that Microsoft's converter
// stores a placeholder on which 2B4T was never trained.
func (m *importer) chatTemplate(v vocabulary) string {
	template := get(m.meta, "tokenizer.chat_template", "")
	if !m.arch.is2B4T || !slices.Contains(v.tokens, endOfTurn) || template != "" && !strings.Contains(template, "BITNETAssistant") {
		return template
	}
	if template != "" {
		m.warnf("the file's chat template is a placeholder, so BitNet 2B4T's own is written instead")
	}
	return template2B4T
}

func (m *importer) tokenizerJSON(v vocabulary) (object, error) {
	if model := get(m.meta, "tokenizer.ggml.model", ""); model != "gpt2" {
		return nil, fmt.Errorf("tokenizer.ggml.model is %q, not byte-level BPE", model)
	}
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
	var postProcessor any
	if bos, ok := v.roles["bos"]; ok && get(m.meta, "tokenizer.ggml.add_bos_token", split.addsBOS) {
		postProcessor = prependToken(v.tokens[bos], bos)
	}
	return object{
		"version": "1.0", "added_tokens": added, "normalizer": split.normalizer,
		"pre_tokenizer":  object{"type": "Sequence", "pretokenizers": split.stages},
		"post_processor": postProcessor, "decoder": byteLevel(true),
		"model": object{"type": "BPE", "ignore_merges": split.ignoreMerges, "vocab": vocab, "merges": get(m.meta, "tokenizer.ggml.merges", []string{})},
	}, nil
}

// partition returns the BPE vocabulary and the added tokens. Readers number
// the added tokens that follow the vocabulary one after another, so only the
// unused ones at the very end can be left out.
func (v vocabulary) partition() (vocab map[string]int, added []object, err error) {
	isAdded := func(id int) bool { return v.types[id] == tokenControl || v.types[id] == tokenUserDefined }
	end := len(v.tokens)
	for end > 0 && v.types[end-1] == tokenUnused {
		end--
	}
	vocab, added = make(map[string]int, end), []object{}
	for id, token := range v.tokens[:end] {
		if _, twice := vocab[token]; twice || !utf8.ValidString(token) {
			return nil, nil, fmt.Errorf("token %d, %q, is repeated or not UTF-8", id, token)
		}
		vocab[token] = id
		if isAdded(id) {
			added = append(added, object{
				"id": id, "content": token, "special": v.types[id] == tokenControl,
				"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
			})
		}
	}
	for end > 0 && isAdded(end-1) {
		end--
	}
	maps.DeleteFunc(vocab, func(_ string, id int) bool { return id >= end })
	return vocab, added, nil
}

// prependToken returns the post-processor that starts each text with a token.
func prependToken(token string, id int) object {
	text := func(name string, typeID int) []object {
		return []object{{"SpecialToken": object{"id": token, "type_id": typeID}}, {"Sequence": object{"id": name, "type_id": typeID}}}
	}
	return object{
		"type": "TemplateProcessing", "single": text("A", 0), "pair": append(text("A", 0), text("B", 1)...),
		"special_tokens": object{token: object{"id": token, "ids": []int{id}, "tokens": []string{token}}},
	}
}
