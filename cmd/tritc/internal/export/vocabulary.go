package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer/spm"
)

// A vocabulary is a tokenizer as GGUF has it: a piece for each row of the embeddings.
type vocabulary struct {
	pieces []spm.Piece
	// A byte-level BPE has a rule for splitting text, and merges. SentencePiece has the pieces' scores.
	pre          string
	merges       []string
	ignoreMerges bool
	trimSpaces   bool
}

var (
	errTooManyTokens  = errors.New("it has more tokens than the model has rows")
	errNoByteFallback = errors.New("its SentencePiece needs byte_fallback")
)

func (p *ggufPlan) describeTokenizer() error {
	if p.tokenizerFiles == nil {
		p.set("tokenizer.ggml.model", "none")
		return nil
	}
	t, err := tokenizer.LoadFS(p.tokenizerFiles)
	if err != nil {
		return err
	}
	v := &vocabulary{pieces: make([]spm.Piece, p.config.Vocab)}
	for id := range v.pieces {
		v.pieces[id] = spm.Piece{Text: fmt.Sprintf("[PAD%d]", id), Kind: spm.Unused}
	}
	text, err := fs.ReadFile(p.tokenizerFiles, "tokenizer.json")
	read := v.readJSON
	if errors.Is(err, fs.ErrNotExist) {
		text, err = fs.ReadFile(p.tokenizerFiles, "tokenizer.model")
		read = v.readSentencePiece
	}
	if err != nil {
		return err
	}
	if err = read(text); err == nil {
		err = p.describeVocabulary(v, t)
	}
	if err != nil {
		return refusal{"llama.cpp", fmt.Errorf("the tokenizer: %w; --no-tokenizer leaves it out", err)}
	}
	p.describeSampling()
	return nil
}

// describeSampling passes on the settings that generation_config.json recommends.
func (p *ggufPlan) describeSampling() {
	text, _ := fs.ReadFile(p.tokenizerFiles, "generation_config.json")
	var settings map[string]json.RawMessage
	_ = pyjson.Unmarshal(text, &settings) // without the file there are none, and a broken one has failed to load
	for _, key := range gguf.SamplingKeys() {
		value, err := strconv.ParseFloat(string(settings[key.Generation]), 64)
		unheeded := string(settings["do_sample"]) == "false" && key.Generation != "repetition_penalty"
		switch {
		case err != nil || !key.Allows(value) || unheeded:
		case key.IsCount:
			p.set(key.GGUF, int32(value))
		default:
			p.set(key.GGUF, float32(value))
		}
	}
}

func (v *vocabulary) readSentencePiece(data []byte) error {
	m, err := spm.Parse(data)
	if err != nil {
		return err
	}
	switch v.trimSpaces = m.TrimSpaces; {
	case len(m.Rules) > 0, !m.EscapeSpaces:
		return errors.New("its SentencePiece has no rules for normalising, and always escapes spaces")
	case !m.ByteFallback:
		return errNoByteFallback
	}
	if copy(v.pieces, m.Pieces) < len(m.Pieces) {
		return errTooManyTokens
	}
	return nil
}

// A merge is written as "a b" or as ["a", "b"].
type merge []string

func (m *merge) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		*m = strings.SplitN(string(pyjson.Unquote(text)), " ", 2)
		return nil
	}
	return pyjson.Unmarshal(text, (*[]string)(m))
}

// readJSON reads a tokenizer.json that is known to load.
func (v *vocabulary) readJSON(text []byte) error {
	var file struct {
		Normalizer   json.RawMessage `json:"normalizer"`
		PreTokenizer json.RawMessage `json:"pre_tokenizer"`
		Model        struct {
			Vocab        map[string]int `json:"vocab"`
			Merges       []merge        `json:"merges"`
			IgnoreMerges bool           `json:"ignore_merges"`
			ByteFallback bool           `json:"byte_fallback"`
			Unknown      string         `json:"unk_token"`
		} `json:"model"`
	}
	if err := pyjson.Unmarshal(text, &file); err != nil {
		return err
	}
	model := file.Model
	v.ignoreMerges = model.IgnoreMerges
	for token, id := range model.Vocab {
		if id < 0 || id >= len(v.pieces) {
			return errTooManyTokens
		}
		v.pieces[id] = spm.Piece{Text: token, Kind: spm.Normal}
	}
	var err error
	if v.pre, err = gguf.PreOf(file.Normalizer, file.PreTokenizer); err != nil {
		return err
	}
	if v.pre != gguf.PreSentencePiece {
		for _, m := range model.Merges {
			v.merges = append(v.merges, strings.Join(m, " "))
		}
		return nil
	}
	if !model.ByteFallback {
		return errNoByteFallback
	}
	// The pair that makes the highest score is joined first, so a token scores by its earliest merge.
	for id := range v.pieces {
		v.pieces[id].Score = -float32(len(model.Merges))
	}
	for rank, m := range slices.Backward(model.Merges) {
		if id, ok := model.Vocab[strings.Join(m, "")]; ok {
			v.pieces[id].Score = -float32(rank)
		}
	}
	for b := range 256 {
		if id, ok := model.Vocab[fmt.Sprintf("<0x%02X>", b)]; ok {
			v.pieces[id].Kind = spm.Byte
		}
	}
	if id, ok := model.Vocab[model.Unknown]; ok {
		v.pieces[id].Kind = spm.Unknown
	}
	return nil
}

func (p *ggufPlan) describeVocabulary(v *vocabulary, t *tokenizer.Tokenizer) error {
	for _, added := range t.AddedTokens() {
		if added.ID >= len(v.pieces) {
			p.notef("the token %q is left out, since the model has no row for it", added.Content)
			continue
		}
		piece := &v.pieces[added.ID]
		switch piece.Text = added.Content; {
		case piece.Kind == spm.Unknown, piece.Kind == spm.Byte:
		case added.Special:
			piece.Kind = spm.Control
		default:
			piece.Kind = spm.UserDefined
		}
		if added.LStrip || added.RStrip || added.SingleWord {
			p.notef("GGUF cannot say that the token %q has lstrip, rstrip or single_word, so text next to it may be split differently", added.Content)
		}
	}
	var texts []string
	var kinds []int32
	var scores []float32
	for _, piece := range v.pieces {
		texts, kinds, scores = append(texts, piece.Text), append(kinds, int32(piece.Kind)), append(scores, piece.Score)
	}
	// What the tokenizer puts around a text shows in one letter.
	bare, err := t.EncodeBare("a", nil)
	if err != nil || len(bare) == 0 || bare[0] >= len(texts) {
		return errors.New("it has no token for the letter a")
	}
	set := func(key string, value any) { p.set("tokenizer.ggml."+key, value) }
	if v.pre == "" || v.pre == gguf.PreSentencePiece {
		set("model", "llama")
		set("pre", gguf.PreSentencePiece)
		set("scores", scores)
		if set("remove_extra_whitespaces", v.trimSpaces); v.trimSpaces {
			p.notef("llama.cpp keeps the repeated spaces that this tokenizer removes")
		}
		set("add_space_prefix", strings.HasPrefix(texts[bare[0]], "\u2581"))
	} else {
		set("model", "gpt2")
		set("pre", v.pre)
		set("merges", v.merges)
		if v.pre == "falcon3" {
			p.notef("llama.cpp cuts Falcon 3's text by Llama 3's rules, so it splits digits and punctuation differently from this tokenizer")
		}
		if gguf.IgnoresMerges(v.pre) != v.ignoreMerges {
			p.notef("llama.cpp's %s has ignore_merges %v, unlike this tokenizer, so a word that is a token which merging does not reach is split differently", v.pre, !v.ignoreMerges)
		}
	}
	set("tokens", texts)
	set("token_type", kinds)
	if template := t.ChatTemplate(); template != "" {
		p.set("tokenizer.chat_template", template)
	}
	whole, _ := t.Encode("a") // it has just been encoded
	start := slices.Index(whole, bare[0])
	return p.describeRoles(t, texts, whole[:start], whole[start+len(bare):])
}

// describeRoles names the special tokens, given those that go before and after each text.
func (p *ggufPlan) describeRoles(t *tokenizer.Tokenizer, texts []string, before, after []int) error {
	if len(before) > 1 || len(after) > 1 {
		return errors.New("it adds at most one token at each end of a text")
	}
	if slices.ContainsFunc(slices.Concat(before, after), func(id int) bool { return id >= len(texts) }) {
		return errTooManyTokens
	}
	named := func(role string) []int {
		if text := t.NamedTokens()[role+"_token"]; text != "" && slices.Contains(texts, text) {
			return []int{slices.Index(texts, text)}
		}
		return nil
	}
	var ends []int
	for _, id := range slices.Concat(after, named("eos"), p.config.EndTokens, t.EndTokens()) {
		if id >= 0 && id < len(texts) && !slices.Contains(ends, id) {
			ends = append(ends, id)
		}
	}
	setFirst := func(role string, ids []int) {
		if len(ids) > 0 {
			p.set("tokenizer.ggml."+role+"_token_id", ids[0])
		}
	}
	setFirst("bos", slices.Concat(before, named("bos")))
	setFirst("unknown", named("unk"))
	setFirst("padding", named("pad"))
	for _, role := range []string{"eos", "eot", "eom"} {
		setFirst(role, ends)
		ends = ends[min(1, len(ends)):]
	}
	if len(ends) > 0 {
		p.notef("GGUF has room for three end tokens, so the ids %v are not marked as such", ends)
	}
	p.set("tokenizer.ggml.add_bos_token", len(before) > 0)
	p.set("tokenizer.ggml.add_eos_token", len(after) > 0)
	return nil
}
