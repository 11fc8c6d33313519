package lineedit

import (
	"slices"
	"unicode"
)

// A draft is the message being written.
type draft struct {
	text   []rune
	cursor int

	// entries is a copy of the history, and then the new message. Edits to an
	// entry last until the message is sent.
	entries []string
	entry   int

	cut     *[]rune // it outlives the draft
	cutting bool    // the last key cut something, so another cut adds to that
}

func newDraft(history []string, cut *[]rune) *draft {
	return &draft{entries: append(slices.Clone(history), ""), entry: len(history), cut: cut}
}

func (d *draft) press(k key) {
	cutting := d.cutting
	d.cutting = false
	switch at := d.cursor; k {
	case keyLeft:
		d.cursor = d.before(at)
	case keyRight:
		d.cursor = d.after(at)
	case keyWordLeft:
		d.cursor = d.wordStart(inWord)
	case keyWordRight:
		d.cursor = d.wordEnd()
	case keyHome:
		d.cursor = d.lineStart(at)
	case keyEnd:
		d.cursor = d.lineEnd(at)
	case keyUp:
		d.up()
	case keyDown:
		d.down()
	case keyBackspace:
		d.replace(d.before(at), at)
	case keyDelete, keyDeleteOrEnd:
		d.replace(at, d.after(at))
	case keyCutField:
		d.cutTo(d.wordStart(func(r rune) bool { return !unicode.IsSpace(r) }), cutting)
	case keyCutWordLeft:
		d.cutTo(d.wordStart(inWord), cutting)
	case keyCutWordRight:
		d.cutTo(d.wordEnd(), cutting)
	case keyCutToHome: // at the start of a line, this cuts the line break, as keyCutToEnd does at the end
		d.cutTo(min(d.lineStart(at), d.before(at)), cutting)
	case keyCutToEnd:
		d.cutTo(max(d.lineEnd(at), d.after(at)), cutting)
	case keyPutBack:
		d.replace(at, at, *d.cut...)
	case keySwap:
		d.swap()
	default:
		d.replace(at, at, rune(k))
	}
}

// replace changes the text between two places, and puts the cursor after the change.
func (d *draft) replace(from, to int, with ...rune) {
	d.text, d.cursor = slices.Replace(d.text, from, to, with...), from+len(with)
}

func (d *draft) cutTo(end int, adding bool) {
	from, to := min(d.cursor, end), max(d.cursor, end)
	if d.cutting = adding || from < to; !adding && from < to {
		*d.cut = nil
	}
	if end < d.cursor {
		*d.cut = slices.Concat(d.text[from:to], *d.cut)
	} else {
		*d.cut = append(*d.cut, d.text[from:to]...)
	}
	d.replace(from, to)
}

// swap exchanges the characters around the cursor, or at the end of a line the last two.
func (d *draft) swap() {
	middle := d.cursor
	if middle == d.lineEnd(middle) {
		middle = d.before(middle)
	}
	if from, to := d.before(middle), d.after(middle); from < middle {
		d.replace(from, to, slices.Concat(d.text[middle:to], d.text[from:middle])...)
	}
}

// inside reports whether a place is inside a character: a base and what is drawn with it.
func (d *draft) inside(i int) bool {
	const lightSkin, darkSkin = 0x1f3fb, 0x1f3ff
	if i <= 0 || i >= len(d.text) || d.text[i-1] == '\n' {
		return false
	}
	r := d.text[i]
	return zeroWidth(r) || r >= lightSkin && r <= darkSkin || d.text[i-1] == joiner && unicode.IsSymbol(r)
}

func (d *draft) before(i int) int {
	for d.inside(i - 1) {
		i--
	}
	return max(i-1, 0)
}

func (d *draft) after(i int) int {
	for d.inside(i + 1) {
		i++
	}
	return min(i+1, len(d.text))
}

func inWord(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }

func (d *draft) wordStart(belongs func(rune) bool) int {
	i := d.cursor
	for _, skipping := range []bool{false, true} {
		for i > 0 && belongs(d.text[d.before(i)]) == skipping {
			i = d.before(i)
		}
	}
	return i
}

func (d *draft) wordEnd() int {
	i := d.cursor
	for _, skipping := range []bool{false, true} {
		for i < len(d.text) && inWord(d.text[i]) == skipping {
			i = d.after(i)
		}
	}
	return i
}

func (d *draft) lineStart(i int) int {
	for i > 0 && d.text[i-1] != '\n' {
		i--
	}
	return i
}

func (d *draft) lineEnd(i int) int {
	for i < len(d.text) && d.text[i] != '\n' {
		i++
	}
	return i
}

func (d *draft) up() {
	if start := d.lineStart(d.cursor); start > 0 {
		d.moveToLine(d.lineStart(start - 1))
	} else if d.entry > 0 {
		d.recall(d.entry - 1)
	}
}

func (d *draft) down() {
	if end := d.lineEnd(d.cursor); end < len(d.text) {
		d.moveToLine(end + 1)
	} else if d.entry+1 < len(d.entries) {
		d.recall(d.entry + 1)
	}
}

// moveToLine keeps the cursor as many characters into its line as it can.
func (d *draft) moveToLine(start int) {
	to, end := start, d.lineEnd(start)
	for i := d.lineStart(d.cursor); i < d.cursor && to < end; i = d.after(i) {
		to = d.after(to)
	}
	d.cursor = to
}

func (d *draft) recall(entry int) {
	d.entries[d.entry] = string(d.text)
	d.entry, d.text = entry, []rune(d.entries[entry])
	d.cursor = len(d.text)
}
