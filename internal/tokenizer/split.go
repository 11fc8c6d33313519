package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A stage passes on the non-empty pieces of a non-empty text, in order.
type stage func(text string, next func(piece string))

// A matcher returns the length in bytes of its match at the start of a non-empty text, or 0.
type matcher func(text string) int

// Go's regexp has no lookahead and an ASCII \s, so each known pattern has a matcher of its own.
const (
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenPattern   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
)

// matcherFor returns nil for an unknown pattern.
func matcherFor(pattern string) matcher {
	c := characters()
	switch pattern {
	case llama3Pattern:
		return func(text string) int { return c.matchLlama3(text, 3) }
	case qwenPattern:
		return func(text string) int { return c.matchLlama3(text, 1) }
	case gpt2Pattern:
		return c.matchGPT2
	case `[0-9]`:
		return matchASCIIDigits(1)
	case `[0-9][0-9][0-9]`:
		return matchASCIIDigits(3)
	}
	return nil
}

// isolate makes a piece of each match and of each stretch between matches.
func isolate(match matcher) stage {
	return func(text string, next func(string)) {
		done := 0
		for at := 0; at < len(text); {
			length := match(text[at:])
			if length == 0 {
				_, size := utf8.DecodeRuneInString(text[at:])
				at += size
				continue
			}
			if done < at {
				next(text[done:at])
			}
			next(text[at : at+length])
			at += length
			done = at
		}
		if done < len(text) {
			next(text[done:])
		}
	}
}

func byteLevel(addPrefixSpace, useRegex bool) stage {
	words := isolate(characters().matchGPT2)
	return func(text string, next func(string)) {
		if addPrefixSpace && text[0] != ' ' {
			text = " " + text
		}
		if useRegex {
			words(text, func(word string) { next(spell(word)) })
		} else {
			next(spell(text))
		}
	}
}

// matchSet matches a whole run of characters from set, or only one.
func matchSet(set *characterSet, run bool) matcher {
	if run {
		return func(text string) int { return span(text, set.has) }
	}
	return func(text string) int { return spanAtMost(text, set.has, 1) }
}

func matchASCIIDigits(count int) matcher {
	return func(text string) int {
		if spanAtMost(text, func(r rune) bool { return r >= '0' && r <= '9' }, count) < count {
			return 0
		}
		return count
	}
}

func (c *characterClasses) matchLlama3(text string, maxDigits int) int {
	if n := matchContraction(text, foldCase); n > 0 {
		return n
	}
	first, size := utf8.DecodeRuneInString(text)
	if c.number.has(first) {
		return spanAtMost(text, c.number.has, maxDigits)
	}
	if n := span(text[size:], c.letter.has); c.letter.has(first) || n > 0 && !isNewline(first) {
		return size + n
	}
	if n := spanAfterSpace(text, c.isSymbol); n > 0 {
		return n + span(text[n:], isNewline)
	}
	spaces := span(text, unicode.IsSpace)
	if last := strings.LastIndexAny(text[:spaces], "\r\n"); last >= 0 {
		return last + 1
	}
	return leaveLastSpace(text, spaces)
}

func (c *characterClasses) matchGPT2(text string) int {
	if n := matchContraction(text, func(r rune) rune { return r }); n > 0 {
		return n
	}
	for _, class := range [...]func(rune) bool{c.letter.has, c.number.has, c.isSymbol} {
		if n := spanAfterSpace(text, class); n > 0 {
			return n
		}
	}
	return leaveLastSpace(text, span(text, unicode.IsSpace))
}

func (c *characterClasses) isSymbol(r rune) bool {
	return !unicode.IsSpace(r) && !c.letter.has(r) && !c.number.has(r)
}

func isNewline(r rune) bool { return r == '\r' || r == '\n' }

// matchContraction matches 's, 't, 're, 've, 'm, 'll and 'd.
func matchContraction(text string, fold func(rune) rune) int {
	if text[0] != '\'' {
		return 0
	}
	first, size := utf8.DecodeRuneInString(text[1:])
	second, _ := utf8.DecodeRuneInString(text[1+size:])
	switch first, second = fold(first), fold(second); {
	case first == 's', first == 't', first == 'm', first == 'd':
		return 1 + size
	case (first == 'r' || first == 'v') && second == 'e', first == 'l' && second == 'l':
		return 3
	}
	return 0
}

func foldCase(r rune) rune {
	if r == 'ſ' {
		return 's'
	}
	return unicode.ToLower(r)
}

// spanAfterSpace matches ` ?[class]+` for a class that has no space.
func spanAfterSpace(text string, in func(rune) bool) int {
	rest := strings.TrimPrefix(text, " ")
	if n := span(rest, in); n > 0 {
		return len(text) - len(rest) + n
	}
	return 0
}

func spanAtMost(text string, in func(rune) bool, count int) int {
	return span(text, func(r rune) bool {
		count--
		return count >= 0 && in(r)
	})
}

// leaveLastSpace matches `\s+(?!\S)|\s+` on text that starts with the given bytes of white space.
func leaveLastSpace(text string, spaces int) int {
	if _, last := utf8.DecodeLastRuneInString(text[:spaces]); spaces < len(text) && last < spaces {
		return spaces - last
	}
	return spaces
}
