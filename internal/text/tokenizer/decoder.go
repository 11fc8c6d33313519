package tokenizer

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A stripRule says what becomes of the space that a SentencePiece-style tokenizer puts in front of a text.
type stripRule int

const (
	stripNothing    stripRule = iota
	stripOneSpace             // from the start of the text
	stripAllSpaces            // from the start of the text
	stripFirstToken           // every space of the first token, as the Metaspace decoder has it
)

// setDecoder accepts the sequences of stages that byte-level and SentencePiece-style tokenizers come with.
func (t *Tokenizer) setDecoder(root *component) error {
	var names []string
	for _, c := range root.flatten(nil) {
		name := c.Type
		switch {
		case name == "Replace" && (c.Pattern.String != metaspace || c.Content != " "):
			name += " of " + c.Pattern.String + c.Pattern.Regex
		case name == "Strip" && (c.Content != " " || c.Start > 1 || c.Stop != 0):
			name += " of more than one leading space"
		case name == "Strip" && c.Start == 1:
			t.strip = stripOneSpace
		case name == "ByteFallback":
			t.byteTokens = true
		case name == "Metaspace":
			scheme, err := c.prependScheme()
			if err != nil {
				return err
			}
			if scheme != "never" {
				t.strip = stripFirstToken
			}
		}
		names = append(names, name)
	}
	known := []string{
		"Metaspace", "Replace", "Replace, Fuse", "Replace, Fuse, Strip",
		"Replace, ByteFallback", "Replace, ByteFallback, Fuse", "Replace, ByteFallback, Fuse, Strip",
	}
	what := "without a ByteLevel pre_tokenizer, decoder"
	if t.byteLevel {
		known, what = []string{"ByteLevel"}, "decoder"
	}
	if sequence := strings.Join(names, ", "); !slices.Contains(known, sequence) {
		return unsupported(what, sequence)
	}
	return nil
}

// AppendBytes appends the bytes that id stands for in the middle of a text. They need not be whole characters.
func (t *Tokenizer) AppendBytes(dst []byte, id int) []byte {
	if id < 0 || id >= len(t.spellings) {
		return dst
	}
	spelling := t.spellings[id]
	if !t.byteLevel {
		if b, ok := byteToken(spelling); ok && t.byteTokens {
			return append(dst, b)
		}
		for found := true; found; {
			var word string
			word, spelling, found = strings.Cut(spelling, metaspace)
			if dst = append(dst, word...); found {
				dst = append(dst, ' ')
			}
		}
		return dst
	}
	if strings.ContainsFunc(spelling, func(r rune) bool { _, ok := byteOf(r); return !ok }) {
		return append(dst, spelling...) // such a token, usually an added one, stands for itself
	}
	for _, r := range spelling {
		b, _ := byteOf(r)
		dst = append(dst, b)
	}
	return dst
}

// byteToken reads a spelling such as <0x0A>.
func byteToken(spelling string) (byte, bool) {
	if len(spelling) != 6 || spelling[:3] != "<0x" || spelling[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(spelling[3:5], 16, 8)
	return byte(b), err == nil
}

// A Decoder turns a stream of ids into valid UTF-8, holding back a character until its last byte arrives. U+FFFD stands
// for each maximal ill-formed sequence of a byte-level tokenizer, and for each such byte of a SentencePiece-style one.
type Decoder struct {
	tokenizer *Tokenizer
	started   bool              // some token has given text
	held      [utf8.UTFMax]byte // the start of a character
	n         int
	token     []byte // scratch
}

// NewDecoder returns a Decoder at the start of a text, where it drops the space that SentencePiece puts in front.
func (t *Tokenizer) NewDecoder() *Decoder {
	return &Decoder{tokenizer: t, token: make([]byte, 0, t.model.longest)}
}

// NewDecoderAfter returns a Decoder for the ids that continue a prompt. It keeps a leading space, unless the prompt is
// only special tokens.
func (t *Tokenizer) NewDecoderAfter(prompt []int) *Decoder {
	d := t.NewDecoder()
	d.started = slices.ContainsFunc(prompt, func(id int) bool { return !t.IsSpecial(id) })
	return d
}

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
	d.token = d.tokenizer.AppendBytes(d.token[:0], id)
	for _, b := range d.token {
		switch strip := d.tokenizer.strip; {
		case d.started || b != ' ' || strip == stripNothing:
			dst = d.appendByte(dst, b)
			d.started = d.started || strip != stripFirstToken
		case strip == stripOneSpace:
			d.started = true
		}
	}
	d.started = d.started || len(d.token) > 0 && d.tokenizer.strip == stripFirstToken
	return dst
}

// Held returns the start of a character that Append has kept back. It is valid until the next call.
func (d *Decoder) Held() []byte { return d.held[:d.n] }

// Flush ends the text, adding U+FFFD to dst if a character is incomplete.
func (d *Decoder) Flush(dst []byte) []byte {
	if d.tokenizer.byteLevel {
		d.n = min(d.n, 1)
	}
	for ; d.n > 0; d.n-- {
		dst = utf8.AppendRune(dst, utf8.RuneError)
	}
	return dst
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
	d.n--
	return d.appendByte(d.Flush(dst), b)
}
