package gguf

import (
	"errors"
	"math"
	"strconv"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/spm"
)

// sentencePiece returns the tokenizer.model of a vocabulary that merges by score, and adds to settings what that file
// cannot say. A tokenizer.json would not do: its merges have no ties, and these break ties by position.
func (m *importer) sentencePiece(v vocabulary, settings object) ([]byte, error) {
	scores := get(m.meta, "tokenizer.ggml.scores", numbers{})
	if scores.len() != len(v.tokens) {
		return nil, errors.New("tokenizer.ggml.scores does not have a score for each token")
	}
	if _, _, err := v.partition(); err != nil {
		return nil, err
	}
	scheme := get(m.meta, "tokenizer.ggml.metaspace_prepend_scheme", "always")
	model := spm.Model{
		Algorithm: spm.BPE, BOS: v.role("bos"), EOS: v.role("eos"), EscapeSpaces: true,
		AddSpace:   get(m.meta, "tokenizer.ggml.add_space_prefix", scheme != "never"),
		TrimSpaces: get(m.meta, "tokenizer.ggml.remove_extra_whitespaces", false),
	}
	added, hasUnknown := object{}, false
	for id, token := range v.tokens[:v.used()] {
		score, isFloat := scores.at(id).(float64)
		if !isFloat || math.IsNaN(score) {
			return nil, errors.New("tokenizer.ggml.scores holds something other than numbers")
		}
		kind := v.types[id]
		switch {
		case kind == spm.Unknown && hasUnknown: // some converters pad with these, and SentencePiece allows only one
			kind = spm.Unused
		case kind == spm.Unknown:
			hasUnknown, settings["unk_token"] = true, token
		case v.isAdded(id):
			added[strconv.Itoa(id)] = v.addedToken(id)
		case kind == spm.Byte || len(token) == len("<0x00>") && token[:3] == "<0x" && token[5] == '>':
			kind, model.ByteFallback = spm.Byte, true
		case kind != spm.Unused:
			kind = spm.Normal
		}
		model.Pieces = append(model.Pieces, spm.Piece{Text: token, Score: float32(score), Kind: kind})
	}
	settings["added_tokens_decoder"], settings["legacy"] = added, scheme != "first"
	settings["add_bos_token"] = get(m.meta, "tokenizer.ggml.add_bos_token", true)
	settings["add_eos_token"] = get(m.meta, "tokenizer.ggml.add_eos_token", false)
	return model.Marshal(), nil
}
