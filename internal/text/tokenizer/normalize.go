package tokenizer

import (
	"sort"
	"strings"
)

// A normalizer reports, from left to right, each stretch of a non-empty text that it replaces.
type normalizer func(text string, replace func(start, end int, with string))

// maxGrowth bounds how many times longer tokenizer.json's normalisers, NFC aside, may make a text. Real ones reach 12.
const maxGrowth = 64

func (t *Tokenizer) setNormalizers(root *component) error {
	components, growth := root.flatten(nil), 1
	if len(components) > maxStages {
		return overLimit("normalizer has %d stages; the limit is %d", len(components), maxStages)
	}
	for _, c := range components {
		switch c.Type {
		case "NFC":
			t.normalizers = append(t.normalizers, composeNFC)
		case "Prepend":
			growth *= 1 + len(c.Prepend)
			t.normalizers = append(t.normalizers, func(_ string, replace func(int, int, string)) { replace(0, 0, c.Prepend) })
		case "Replace":
			growth *= max(1, len(c.Content))
			p, err := c.compile()
			if err != nil {
				return err
			}
			t.normalizers = append(t.normalizers, func(text string, replace func(int, int, string)) {
				scanner := p.Scan(text)
				for start, end := scanner.Next(); start < end; start, end = scanner.Next() {
					replace(start, end, c.Content)
				}
			})
		default:
			return unsupported("normalizer", c.Type)
		}
		if growth > maxGrowth {
			return overLimit("the normalizer could make a text longer than the limit of %d times", maxGrowth)
		}
	}
	return nil
}

// normalize returns the normal form of text, and turns ask, which is about spans of text, into a question about the
// spans of that form.
func (t *Tokenizer) normalize(text string, ask AsText) (string, AsText) {
	for _, n := range t.normalizers {
		if text == "" {
			break
		}
		if ask != nil {
			ask = n.traceBack(text, ask)
		}
		text = n.apply(text)
	}
	return text, ask
}

func (n normalizer) apply(text string) string {
	var out strings.Builder
	done := 0
	n(text, func(start, end int, with string) {
		out.WriteString(text[done:start])
		out.WriteString(with)
		done = end
	})
	if done == 0 && out.Len() == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

// traceBack asks about the span of text that a span of its normal form came from. An edge inside a replacement moves
// out to the edge of what was replaced.
func (n normalizer) traceBack(text string, ask AsText) AsText {
	type edit struct{ start, end, newStart, newEnd int }
	var edits []edit // listed on the first question, since most texts raise none
	return func(token Added, start, end int) bool {
		if edits == nil {
			edits = []edit{{}}
			n(text, func(start, end int, with string) {
				last := edits[len(edits)-1]
				newStart := last.newEnd + start - last.end
				edits = append(edits, edit{start, end, newStart, newStart + len(with)})
			})
		}
		source := func(at int) (from, to int) {
			e := edits[sort.Search(len(edits), func(i int) bool { return edits[i].newStart > at })-1]
			if at < e.newEnd {
				return e.start, e.end
			}
			return e.end + at - e.newEnd, e.end + at - e.newEnd + 1
		}
		from, _ := source(start)
		_, to := source(end - 1)
		return ask(token, from, to)
	}
}
