package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

// modelFile is the "model" object of tokenizer.json.
type modelFile struct {
	Type         string    `json:"type"`
	Dropout      float64   `json:"dropout"`
	Unknown      string    `json:"unk_token"`
	Prefix       string    `json:"continuing_subword_prefix"`
	Suffix       string    `json:"end_of_word_suffix"`
	ByteFallback bool      `json:"byte_fallback"`
	FuseUnknown  bool      `json:"fuse_unk"`
	IgnoreMerges bool      `json:"ignore_merges"`
	Vocab        vocabFile `json:"vocab"`
	Merges       mergeList `json:"merges"`
}

func (m *modelFile) check() error {
	switch {
	case m.Type != "BPE" && m.Type != "": // the oldest files state no type
		return unsupported("model type", m.Type)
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
	t.model = bpe{ids: m.Vocab, ignoreMerges: m.IgnoreMerges, unknown: none, fuseUnknown: m.FuseUnknown}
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
	for r := range t.model.letters {
		t.model.letters[r] = t.model.find(string(rune(r)))
	}
	for b := range t.model.bytes {
		if t.model.bytes[b] = none; m.ByteFallback {
			t.model.bytes[b] = t.model.find(fmt.Sprintf("<0x%02X>", b))
		}
	}
	if m.Unknown != "" {
		t.model.unknown = t.model.find(m.Unknown)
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
	t.model.longest = max(t.model.longest, len(spelling))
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
	if data[0] != '{' {
		return nil
	}
	const largestGuess = 1 << 18
	*v = make(vocabFile, min(bytes.Count(data, []byte(`":`)), largestGuess))
	for token, number := range pyjson.Members(data) {
		id, err := strconv.ParseUint(string(number), 10, 31)
		if err != nil {
			return fmt.Errorf("the id of token %.80q is not a whole number in range", token)
		}
		(*v)[token] = int32(id)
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
	if data[0] != '[' {
		return pyjson.Mismatch(data, "a list")
	}
	// Measuring first avoids the garbage of growing slices, which would set the peak of memory.
	count, size := 0, 0
	for item := range pyjson.Items(data) {
		left, right, ok := readMerge(item)
		if !ok {
			return fmt.Errorf("merge %d is not two tokens", count)
		}
		count, size = count+1, size+len(left)+len(right)
	}
	m.text, m.ends = make([]byte, 0, size), make([]pair, 0, count)
	for item := range pyjson.Items(data) {
		left, right, _ := readMerge(item)
		m.text = append(append(m.text, left...), right...)
		m.ends = append(m.ends, pair{int32(len(m.text) - len(right)), int32(len(m.text))})
	}
	return nil
}

func readMerge(item []byte) (left, right []byte, ok bool) {
	switch item[0] {
	case '"':
		left, right, ok = bytes.Cut(pyjson.Unquote(item), []byte(" "))
		return left, right, ok && bytes.IndexByte(right, ' ') < 0
	case '[':
		count := 0
		for token := range pyjson.Items(item) {
			if token[0] != '"' {
				return nil, nil, false
			}
			left, right, count = right, pyjson.Unquote(token), count+1
		}
		return left, right, count == 2
	}
	return nil, nil, false
}
