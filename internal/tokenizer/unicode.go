package tokenizer

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// unicodeData holds the library's character tables. Package unicode would tie token ids to the Go release.
// After a title come sections: a name, then entries of hexadecimal numbers joined by hyphens.
//
//go:embed unicode.txt
var unicodeData string

func unicodeSection(name string) (entries [][]rune) {
	_, section, _ := strings.Cut(strings.ReplaceAll(unicodeData, "\r", ""), "\n\n"+name+"\n")
	section, _, _ = strings.Cut(section, "\n\n")
	for field := range strings.FieldsSeq(section) {
		var entry []rune
		for digits := range strings.SplitSeq(field, "-") {
			n, err := strconv.ParseInt(digits, 16, 32)
			if err != nil {
				panic("tokenizer: unicode.txt: " + err.Error())
			}
			entry = append(entry, rune(n))
		}
		entries = append(entries, entry)
	}
	return entries
}

type characterClasses struct {
	letter, number characterSet // \p{L} and \p{N} in a Split pattern
	digit          characterSet // for the Digits stage
	punctuation    characterSet // for the Punctuation stage
	word           characterSet // for single_word
}

var characters = sync.OnceValue(func() *characterClasses {
	return &characterClasses{
		letter:      readSet("letter"),
		number:      readSet("number"),
		digit:       readSet("digit"),
		punctuation: readSet("punctuation"),
		word:        readSet("word"),
	}
})

type characterSet struct {
	bounds []rune // membership flips at each
	latin1 [256]bool
}

func readSet(name string) (set characterSet) {
	for _, run := range unicodeSection(name) {
		set.bounds = append(set.bounds, run[0], run[1]+1)
	}
	for r := range set.latin1 {
		set.latin1[r] = set.search(rune(r))
	}
	return set
}

func (s *characterSet) has(r rune) bool {
	if int(r) < len(s.latin1) {
		return s.latin1[r]
	}
	return s.search(r)
}

func (s *characterSet) search(r rune) bool {
	flips, _ := slices.BinarySearch(s.bounds, r+1)
	return flips%2 == 1
}

// span returns the length in bytes of the longest prefix whose characters are all in a class.
func span(text string, in func(rune) bool) int {
	for i, r := range text {
		if !in(r) {
			return i
		}
	}
	return len(text)
}
