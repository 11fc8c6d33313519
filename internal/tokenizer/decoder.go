package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// A Decoder turns a stream of ids into valid UTF-8, holding back a character until its last byte arrives.
// Each maximal ill-formed sequence becomes one U+FFFD, as in the library.
type Decoder struct {
	spellings []string
	held      [utf8.UTFMax]byte // the start of a character
	n         int
}

// NewDecoder returns a Decoder at the start of a text.
func (t *Tokenizer) NewDecoder() *Decoder { return &Decoder{spellings: t.spellings} }

// NewDecoderAfter returns a Decoder for the ids that continue a prompt.
func (t *Tokenizer) NewDecoderAfter(_ []int) *Decoder { return t.NewDecoder() }

// Decode returns the text of ids.
func (t *Tokenizer) Decode(ids []int) string {
	var text []byte
	d := t.NewDecoder()
	for _, id := range ids {
		text = d.Append(text, id)
	}
	return string(d.Flush(text))
}

// Append adds to dst the characters that id completes, and allocates only if dst must grow. A special token gives
// its text. An id that the tokenizer lacks, such as a padding row of the model, gives nothing.
func (d *Decoder) Append(dst []byte, id int) []byte {
	if id < 0 || id >= len(d.spellings) {
		return dst
	}
	spelling := d.spellings[id]
	if strings.ContainsFunc(spelling, func(r rune) bool { _, ok := byteOf(r); return !ok }) {
		// Such a token, usually an added one, is whole characters that stand for themselves.
		return append(d.Flush(dst), spelling...)
	}
	for _, r := range spelling {
		b, _ := byteOf(r)
		dst = d.appendByte(dst, b)
	}
	return dst
}

// Flush ends the text, adding U+FFFD to dst if a character is incomplete. The Decoder can then start another.
func (d *Decoder) Flush(dst []byte) []byte {
	if d.n == 0 {
		return dst
	}
	d.n = 0
	return utf8.AppendRune(dst, utf8.RuneError)
}

func (d *Decoder) appendByte(dst []byte, b byte) []byte {
	d.held[d.n] = b
	d.n++
	held := d.held[:d.n]
	switch {
	case !utf8.FullRune(held):
		return dst
	case utf8.Valid(held):
		d.n = 0
		return append(dst, held...)
	case len(held) == 1:
		return d.Flush(dst)
	}
	// b does not continue the character, but may start the next.
	return d.appendByte(d.Flush(dst), b)
}
