package tokenizer

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/pattern"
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

// unicodeSets holds the general categories that a pattern may name, and the characters of the Digits stage, of the
// Punctuation stage and of single_word.
var unicodeSets = func() map[string]func() pattern.Set {
	sections := map[string][]string{"L": {"Lu", "Ll", "Lt", "Lm", "Lo"}}
	for name := range strings.FieldsSeq("Lu Ll Lt Lm Lo M N Nd P S Z digit punctuation word") {
		sections[name] = []string{name}
	}
	sets := make(map[string]func() pattern.Set)
	for name, parts := range sections {
		sets[name] = sync.OnceValue(func() pattern.Set {
			var ranges []pattern.Range
			for _, part := range parts {
				for _, run := range unicodeSection(part) {
					ranges = append(ranges, pattern.Range{First: run[0], Last: run[1]})
				}
			}
			return slices.Clip(pattern.NewSet(ranges))
		})
	}
	return sets
}()

func unicodeSet(name string) pattern.Set { return unicodeSets[name]() }

// category returns the characters of a general category, or nil if the tables lack it.
func category(name string) pattern.Set {
	if len(name) > 2 || unicodeSets[name] == nil {
		return nil
	}
	return unicodeSet(name)
}
