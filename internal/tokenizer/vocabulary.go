package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// modelFile is the "model" object of tokenizer.json.
type modelFile struct {
	Type         string    `json:"type"`
	Dropout      float64   `json:"dropout"`
	Unknown      string    `json:"unk_token"`
	Prefix       string    `json:"continuing_subword_prefix"`
	Suffix       string    `json:"end_of_word_suffix"`
	ByteFallback bool      `json:"byte_fallback"`
	IgnoreMerges bool      `json:"ignore_merges"`
	Vocab        vocabFile `json:"vocab"`
	Merges       mergeList `json:"merges"`
}

func (m *modelFile) check() error {
	switch {
	case m.Type != "BPE" && m.Type != "": // the oldest files state no type
		return unsupported("model type", m.Type)
	case m.ByteFallback:
		return unsupported("SentencePiece-style BPE option", "byte_fallback")
	case m.Dropout != 0:
		return unsupported("BPE option", "dropout")
	case m.Prefix != "":
		return unsupported("BPE option", "continuing_subword_prefix")
	case m.Suffix != "":
		return unsupported("BPE option", "end_of_word_suffix")
	case len(m.Vocab) == 0:
		return errors.New("model.vocab must map tokens to ids")
	}
	return nil
}

func (t *Tokenizer) setModel(m *modelFile) error {
	t.model = bpe{ids: m.Vocab, ignoreMerges: m.IgnoreMerges}
	t.spellings = make([]string, 0, len(m.Vocab))
	for spelling, id := range m.Vocab {
		// Gaps are legal, but an id must not size the table by itself.
		if int(id)/2 > len(m.Vocab) {
			return fmt.Errorf("token %.80q has id %d in a vocabulary of %d", spelling, id, len(m.Vocab))
		}
		if err := t.setSpelling(int(id), spelling); err != nil {
			return err
		}
	}
	for b := range 256 {
		letter := spellByte(byte(b))
		id, ok := m.Vocab[string(letter)]
		if !ok {
			if m.Unknown != "" {
				return unsupported("with bytes missing from the vocabulary, BPE option", "unk_token")
			}
			id = none
		}
		t.model.letters[letter] = id
	}
	return t.model.setMerges(m.Merges)
}

func (t *Tokenizer) setSpelling(id int, spelling string) error {
	if missing := id + 1 - len(t.spellings); missing > 0 {
		t.spellings = append(t.spellings, make([]string, missing)...)
	}
	if other := t.spellings[id]; other != "" {
		return fmt.Errorf("tokens %.80q and %.80q share id %d", min(other, spelling), max(other, spelling), id)
	}
	t.spellings[id] = spelling
	return nil
}

func (m *bpe) setMerges(list mergeList) error {
	m.merges = make(map[pair]merge, min(len(list.ends), 4*len(m.ids)))
	var start int32
	for rank, ends := range list.ends {
		var ids [3]int32
		for i, token := range [3][]byte{list.text[start:ends.left], list.text[ends.left:ends.right], list.text[start:ends.right]} {
			id, ok := m.ids[string(token)]
			if !ok {
				return fmt.Errorf("merge %d needs token %.80q, which is not in the vocabulary", rank, token)
			}
			ids[i] = id
		}
		m.merges[pair{ids[0], ids[1]}] = merge{rank: int32(rank), id: ids[2]}
		start = ends.right
	}
	return nil
}

// The vocabulary and the merges are nearly all of the file. Scanning them directly, without reflection or a value
// for each merge, is what keeps loading quick and small.

type vocabFile map[string]int32

// UnmarshalJSON leaves anything but an object unread, so that the model's type is what gets refused.
func (v *vocabFile) UnmarshalJSON(data []byte) error {
	s := scanner(data)
	if !s.take('{') {
		return nil
	}
	const largestGuess = 1 << 18
	*v = make(vocabFile, min(bytes.Count(data, []byte(`":`)), largestGuess))
	for !s.take('}') {
		token, _ := s.text()
		id, err := strconv.ParseUint(string(s.number()), 10, 31)
		if err != nil {
			return fmt.Errorf("the id of token %.80q is not a whole number in range", token)
		}
		(*v)[string(token)] = int32(id)
	}
	return nil
}

// A mergeList holds the two tokens of every merge end to end.
type mergeList struct {
	text []byte
	ends []pair // where each token ends in text
}

// UnmarshalJSON reads merges written either as "a b" or as ["a", "b"].
func (m *mergeList) UnmarshalJSON(data []byte) error {
	s := scanner(data)
	if !s.take('[') {
		return errors.New("model.merges is not a list")
	}
	// Measuring first avoids the garbage of growing slices, which would set the peak of memory.
	count, size := 0, 0
	for ahead := s; !ahead.take(']'); count++ {
		left, right, ok := ahead.merge()
		if !ok {
			return fmt.Errorf("merge %d is not two tokens", count)
		}
		size += len(left) + len(right)
	}
	m.text, m.ends = make([]byte, 0, size), make([]pair, 0, count)
	for range count {
		left, right, _ := s.merge()
		m.text = append(append(m.text, left...), right...)
		m.ends = append(m.ends, pair{int32(len(m.text) - len(right)), int32(len(m.text))})
	}
	return nil
}

// A scanner is the unread part of a value that encoding/json has found valid, so it can pass over separators.
type scanner []byte

func (s *scanner) skipSeparators() {
	rest := *s
	for len(rest) > 0 && (rest[0] <= ' ' || rest[0] == ',' || rest[0] == ':') {
		rest = rest[1:]
	}
	*s = rest
}

func (s *scanner) take(c byte) bool {
	s.skipSeparators()
	if len(*s) == 0 || (*s)[0] != c {
		return false
	}
	*s = (*s)[1:]
	return true
}

func (s *scanner) number() []byte {
	s.skipSeparators()
	end := bytes.IndexFunc(*s, func(r rune) bool { return r <= ' ' || strings.ContainsRune(",]}", r) })
	number := (*s)[:end]
	*s = (*s)[end:]
	return number
}

func (s *scanner) text() ([]byte, bool) {
	s.skipSeparators()
	quoted := *s
	if !s.take('"') {
		return nil, false
	}
	end, escaped := 1, false
	for ; quoted[end] != '"'; end++ {
		if quoted[end] == '\\' {
			end++
			escaped = true
		}
	}
	*s = quoted[end+1:]
	if !escaped {
		return quoted[1:end], true
	}
	var text string
	err := json.Unmarshal(quoted[:end+1], &text)
	return []byte(text), err == nil
}

func (s *scanner) merge() (left, right []byte, ok bool) {
	if s.take('[') {
		left, _ = s.text()
		right, ok = s.text()
		return left, right, ok && s.take(']')
	}
	both, _ := s.text()
	left, right, ok = bytes.Cut(both, []byte(" "))
	return left, right, ok && bytes.IndexByte(right, ' ') < 0
}
