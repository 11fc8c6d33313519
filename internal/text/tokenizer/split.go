package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/tritfmt/tritfmt/internal/text/tokenizer/pattern"
)

// A stage of the pre-tokenizer passes on the non-empty pieces of a non-empty text, in order, until next returns false.
// It reports whether it got to the end. first says that nothing comes before text in the whole input.
type stage func(text string, first bool, next func(piece string) bool) bool

// metaspace is how SentencePiece writes a space.
const metaspace = "▁"

// gpt2Words is the pattern that ByteLevel's use_regex stands for.
var gpt2Words = sync.OnceValues(func() (*pattern.Pattern, error) {
	return pattern.Compile(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`, category)
})

func (t *Tokenizer) setStages(preTokenizer *component) error {
	components := preTokenizer.flatten(nil)
	if len(components) > maxStages {
		return overLimit("pre_tokenizer has %d stages; the limit is %d", len(components), maxStages)
	}
	for _, c := range components {
		if c.Type == "ByteLevel" {
			if t.byteLevel {
				return unsupported("a second pre_tokenizer", c.Type)
			}
			t.byteLevel = true
		}
		s, err := c.stage()
		if err != nil {
			return err
		}
		t.stages = append(t.stages, s)
	}
	return nil
}

func (c *component) stage() (stage, error) {
	var p *pattern.Pattern
	var err error
	behavior := cmp.Or(c.Behavior, "Isolated")
	switch c.Type {
	case "ByteLevel":
		return c.byteLevel()
	case "Metaspace":
		return c.metaspace()
	case "Digits":
		if !c.IndividualDigits {
			behavior = "Contiguous"
		}
		p, err = pattern.Compile(`\p{digit}`, unicodeSet)
	case "Punctuation":
		p, err = pattern.Compile(`\p{punctuation}`, unicodeSet)
	case "Split":
		p, err = c.compile()
	default:
		return nil, unsupported("pre_tokenizer", c.Type)
	}
	if err != nil {
		return nil, err
	}
	rule, known := splitRules[behavior]
	if !known {
		return nil, unsupported(c.Type+" behavior", behavior)
	}
	return split(p, rule, c.Invert), nil
}

// compile returns the pattern of a Split or a Replace.
func (c *component) compile() (*pattern.Pattern, error) {
	source := c.Pattern.Regex
	for _, r := range c.Pattern.String {
		source += fmt.Sprintf(`\x{%x}`, r)
		if len(source) > maxSectionBytes>>8 {
			break // Compile refuses far less
		}
	}
	p, err := pattern.Compile(source, category)
	if err != nil {
		return nil, fmt.Errorf("%w, because of %w", unsupported(c.Type+" pattern", c.Pattern.Regex+c.Pattern.String), err)
	}
	return p, nil
}

// A splitRule says what becomes of matches. Where it says nothing, each match and each gap between two is a piece.
type splitRule struct {
	remove       bool
	joinPrevious bool // a match joins the gap before it
	joinNext     bool // or the gap after it
	joinAlike    bool // adjacent matches join
}

var splitRules = map[string]splitRule{
	"Isolated": {}, "Removed": {remove: true}, "Contiguous": {joinAlike: true},
	"MergedWithPrevious": {joinPrevious: true}, "MergedWithNext": {joinNext: true},
}

func (r splitRule) joins(leftMatches, rightMatches bool) bool {
	if leftMatches == rightMatches {
		return r.joinAlike
	}
	return r.joinPrevious && rightMatches || r.joinNext && leftMatches
}

// split cuts text at the edges of p's matches. invert gives gaps the part of matches, and matches that of gaps.
func split(p *pattern.Pattern, rule splitRule, invert bool) stage {
	return func(text string, _ bool, next func(string) bool) bool {
		from, to, lastMatches := 0, 0, false // the piece that is not yet passed on
		flush := func() bool { return from == to || rule.remove && lastMatches || next(text[from:to]) }
		extend := func(end int, matches bool) bool {
			if end == to {
				return true
			}
			if !rule.joins(lastMatches, matches) {
				if !flush() {
					return false
				}
				from = to
			}
			to, lastMatches = end, matches
			return true
		}
		for scanner := p.Scan(text); to < len(text); {
			if start, end := scanner.Next(); !extend(start, invert) || !extend(end, !invert) {
				return false
			}
		}
		return flush()
	}
}

func (c *component) byteLevel() (stage, error) {
	p, err := gpt2Words()
	words := split(p, splitRule{}, false)
	return func(text string, first bool, next func(string) bool) bool {
		if c.AddPrefixSpace != nil && *c.AddPrefixSpace && text[0] != ' ' {
			text = " " + text
		}
		if c.UseRegex != nil && !*c.UseRegex {
			return next(spell(text))
		}
		return words(text, first, func(word string) bool { return next(spell(word)) })
	}, err
}

// prependScheme says when a Metaspace puts a space in front: "always", "first" or "never".
func (c *component) prependScheme() (string, error) {
	scheme := cmp.Or(c.PrependScheme, "always")
	switch {
	case c.Replacement != metaspace:
		return "", unsupported("Metaspace replacement", c.Replacement)
	case scheme != "always" && scheme != "first" && scheme != "never":
		return "", unsupported("Metaspace prepend_scheme", scheme)
	case c.AddPrefixSpace != nil && !*c.AddPrefixSpace:
		return "never", nil
	}
	return scheme, nil
}

func (c *component) metaspace() (stage, error) {
	scheme, err := c.prependScheme()
	if err != nil {
		return nil, err
	}
	p, err := pattern.Compile(metaspace, category)
	words := split(p, splitRule{joinNext: true}, false)
	return func(text string, first bool, next func(string) bool) bool {
		text = strings.ReplaceAll(text, " ", metaspace)
		if (scheme == "always" || scheme == "first" && first) && !strings.HasPrefix(text, metaspace) {
			text = metaspace + text
		}
		if c.Split != nil && !*c.Split {
			return next(text)
		}
		return words(text, first, next)
	}, err
}
