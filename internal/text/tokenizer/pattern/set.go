package pattern

import (
	"cmp"
	"slices"
	"unicode"
)

// A Range is the characters from First to Last, both included.
type Range struct{ First, Last rune }

// A Set is a set of characters, as ranges that are in order and do not touch.
type Set []Range

// NewSet returns the union of ranges, which it may reorder.
func NewSet(ranges []Range) (set Set) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for _, r := range ranges {
		if last := len(set) - 1; last >= 0 && r.First <= set[last].Last+1 {
			set[last].Last = max(set[last].Last, r.Last)
		} else {
			set = append(set, r)
		}
	}
	return set
}

// Has reports whether r is in the set.
func (s Set) Has(r rune) bool {
	low, high := 0, len(s)
	for low < high {
		if middle := (low + high) / 2; s[middle].Last < r {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low < len(s) && s[low].First <= r
}

func (s Set) complement() (rest Set) {
	var from rune
	for _, r := range s {
		if from < r.First {
			rest = append(rest, Range{from, r.First - 1})
		}
		from = r.Last + 1
	}
	if from <= unicode.MaxRune {
		rest = append(rest, Range{from, unicode.MaxRune})
	}
	return rest
}

// whiteSpace is \s: Unicode's White_Space property.
var whiteSpace = Set{
	{'\t', '\r'}, {' ', ' '}, {0x85, 0x85}, {0xA0, 0xA0}, {0x1680, 0x1680}, {0x2000, 0x200A},
	{0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000},
}

// withOtherCases adds what (?i) matches to a set of ASCII characters. That includes the long s and the Kelvin sign.
func (s Set) withOtherCases() Set {
	ranges := slices.Clone(s)
	for r := 'A'; r <= 'z'; r++ {
		for other := unicode.SimpleFold(r); s.Has(r) && other != r; other = unicode.SimpleFold(other) {
			ranges = append(ranges, Range{other, other})
		}
	}
	return NewSet(ranges)
}
