package tokenizer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/spm"
)

// parseSentencePiece reads a tokenizer.model.
func parseSentencePiece(data []byte, c *config) (*Tokenizer, error) {
	m, err := spm.Parse(data)
	switch {
	case err != nil && tiktoken.Match(data[:min(len(data), 64)]):
		return nil, unsupported("the format", "tiktoken")
	case err != nil:
		return nil, err
	case m.Algorithm != spm.BPE:
		return nil, unsupported("model type", cmp.Or(map[int]string{1: "Unigram", 3: "Word", 4: "Char"}[m.Algorithm], "unknown"))
	case m.SpaceLast:
		return nil, unsupported("SentencePiece option", "treat_whitespace_as_suffix")
	}
	c.completeFrom(m)

	t := &Tokenizer{byteTokens: true}
	if err := t.setPieces(m); err != nil {
		return nil, err
	}
	if m.TrimSpaces {
		t.strip = stripAllSpaces
	} else if m.AddSpace {
		t.strip = stripOneSpace
	}
	// SentencePiece knows no added tokens, so transformers runs it on each stretch between them. Unless legacy is set,
	// it then gives only the first stretch a space.
	if m.AddSpace && c.Legacy != nil && !*c.Legacy {
		m.AddSpace = false
		first, err := (&component{Replacement: metaspace, PrependScheme: "first", Split: new(bool)}).metaspace()
		if err != nil {
			return nil, err
		}
		t.stages = []stage{first}
	}
	t.normalizers = t.sentencePieceNormalizers(m)

	var reserved []Added
	for id, p := range m.Pieces {
		if p.Kind == spm.Control || p.Kind == spm.Unknown {
			reserved = append(reserved, Added{ID: id, Content: p.Text, Special: true})
		}
	}
	if err := t.addTokens(c.extend(reserved)); err != nil {
		return nil, err
	}
	if err := t.keepWhole(m); err != nil {
		return nil, err
	}
	if c.AddBOS == nil || *c.AddBOS {
		t.prefix = t.namedID(c, "bos_token")
	}
	if c.AddEOS {
		t.suffix = t.namedID(c, "eos_token")
	}
	t.configure(c)
	return t, nil
}

// tiktoken matches the first line of the other format that goes by the name tokenizer.model.
var tiktoken = regexp.MustCompile(`^[A-Za-z0-9+/=]+ \d+\r?\n`)

// completeFrom lets the model and the configuration fill each other's gaps.
func (c *config) completeFrom(m *spm.Model) {
	if c.AddPrefixSpace != nil && !*c.AddPrefixSpace {
		m.AddSpace = false
	}
	spelled := make(map[string]bool, len(m.Pieces))
	for _, p := range m.Pieces {
		spelled[p.Text] = true
	}
	for id, token := range c.Added {
		token.Normalized = new(bool) // matched in the raw text, so that no added space can hide it
		c.Added[id] = token
		if id >= 0 && id < len(m.Pieces) && token.Content != "" && !spelled[token.Content] {
			m.Pieces[id].Text = token.Content // a placeholder that was given a use
		}
	}
	for key, id := range map[string]int{"bos_token": m.BOS, "eos_token": m.EOS} {
		if _, named := c.named[key]; !named && id >= 0 && id < len(m.Pieces) {
			c.named[key] = Added{Content: m.Pieces[id].Text}
		}
	}
}

func (t *Tokenizer) setPieces(m *spm.Model) error {
	file := modelFile{Vocab: make(vocabFile, len(m.Pieces)), ByteFallback: m.ByteFallback, FuseUnknown: true}
	var scores []float32
	for id, p := range m.Pieces {
		if other, twice := file.Vocab[p.Text]; twice {
			return fmt.Errorf("pieces %d and %d are both %.80q", other, id, p.Text)
		}
		file.Vocab[p.Text] = int32(id)
		if p.Kind == spm.Unknown && file.Unknown == "" {
			file.Unknown = p.Text
		}
		scores = append(scores, -p.Score)
	}
	if err := t.setModel(&file); err != nil {
		return err
	}

	// Any two pieces that spell a third may merge. Equal scores share a rank, which makes the leftmost go first.
	slices.Sort(scores)
	normal := func(text string) (int32, bool) {
		id, ok := file.Vocab[text]
		return id, ok && m.Pieces[id].Kind == spm.Normal
	}
	const maxMergedBytes = 256 // SentencePiece's pieces have 16 characters by default
	for id, p := range m.Pieces {
		if p.Kind != spm.Normal {
			continue
		}
		if len(p.Text) > maxMergedBytes || len(t.model.merges) > maxMerges {
			return overLimit("piece %d passes the limit of %d bytes each and %d merges in all", id, maxMergedBytes, maxMerges)
		}
		rank, _ := slices.BinarySearch(scores, -p.Score)
		for cut := range p.Text {
			if left, ok := normal(p.Text[:cut]); ok {
				if right, ok := normal(p.Text[cut:]); ok {
					t.model.merges[pair{left, right}] = merge{int32(rank), int32(id)}
				}
			}
		}
	}
	return nil
}

const maxMerges = 4 << 20

// keepWhole makes the user-defined pieces added tokens that are found after normalising, unless they are added already.
func (t *Tokenizer) keepWhole(m *spm.Model) error {
	for id, p := range m.Pieces {
		if _, added := t.added[p.Text]; p.Kind == spm.UserDefined && !added {
			token := Added{ID: id, Content: p.Text}
			t.added[p.Text] = token
			if err := t.normalized.insert(p.Text, token); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tokenizer) sentencePieceNormalizers(m *spm.Model) (list []normalizer) {
	rules := slices.Clone(m.Rules) // lets go of the file
	if len(rules) > 0 {
		list = append(list, func(text string, replace func(int, int, string)) {
			for at, length := 0, 0; at < len(text); at += length {
				if _, length = t.normalized.longest(text[at:]); length > 0 {
					continue // no rule applies to a user-defined piece
				}
				var with []byte
				if with, length = rules.Match(text[at:]); length > 0 {
					replace(at, at+length, string(with))
				} else {
					_, length = utf8.DecodeRuneInString(text[at:])
				}
			}
		})
	}
	space := " "
	if m.EscapeSpaces {
		space = metaspace
	}
	return append(list, spaceRules{space, m.AddSpace, m.TrimSpaces}.normalize)
}

type spaceRules struct {
	space     string // how one is written
	add, trim bool
}

func (s spaceRules) normalize(text string, replace func(start, end int, with string)) {
	start, end := 0, len(text)
	if s.trim {
		end = len(strings.TrimRight(text, " "+s.space))
		start = end - len(strings.TrimLeft(text[:end], " "))
	}
	if s.add && start < end {
		replace(0, start, s.space)
	} else {
		replace(0, start, "")
	}
	for at := start; at < end; at++ {
		if text[at] != ' ' {
			continue
		}
		from := at
		for s.trim && text[at+1] == ' ' {
			at++
		}
		replace(from, at+1, s.space)
	}
	replace(end, len(text), "")
}
