package lineedit

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// The keys, as xterm sends them.
const (
	left, right, up, down = "\x1b[D", "\x1b[C", "\x1b[A", "\x1b[B"
	home, end             = "\x1b[H", "\x1b[F"
	backspace, altEnter   = "\x7f", "\x1b\r"
)

func paste(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

// decode feeds the input in pieces of a given length.
func decode(input string, piece int) (keys []key) {
	var d decoder
	for b := range slices.Chunk([]byte(input), piece) {
		d.feed(b)
		for k, ok := d.next(); ok; k, ok = d.next() {
			keys = append(keys, k)
		}
	}
	return keys
}

func TestEditing(t *testing.T) {
	// | is the cursor.
	for _, c := range [][2]string{
		{"ac" + left + "b", "ab|c"},
		{"ab" + home + left + backspace + "x" + end + right + "\x1b[3~y", "xaby|"},
		{"abc\x01\x06\x04\x05\x02", "a|c"},
		{"abc\x1bOD\x1b[1~x\x1b[4~\b", "xab|"},
		{"one, two\x1bb", "one, |two"},
		{"one, two\x1b[1;5D\x1b[1;5D\x1b[1;5C", "one|, two"},
		{"a b/c \x17", "a |"},
		{"a b/c\x1b\x7f", "a b/|"},
		{"one two" + home + "\x1bd", "| two"},
		{"one two three\x17\x17" + home + "\x19 ", "two three |one "},
		{"one two" + home + "\x1bd\x1bd\x19\x19", "one twoone two|"},
		{"a b\x17c\x17\x19", "a c|"},
		{"a\x15" + left + "\x15\x19", "a|"},
		{"abcd" + left + left + "\x0b" + home + "\x19", "cd|ab"},
		{"ab\x14", "ba|"},
		{"abc" + left + left + "\x14", "ba|c"},
		{"a\x14" + home + "\x14", "|a"},

		{"né" + backspace, "n|"},
		{"ne\u0301\u0323e" + left + left, "n|e\u0301\u0323e"},
		{"日本語" + left + backspace, "日|語"},
		{"a👩🏽\u200d🚀" + backspace, "a|"},
		{"\xff\xe6a", "\ufffd\ufffda|"},

		{"ab" + altEnter + "cd" + home + "\x15", "ab|cd"},
		{"ab" + altEnter + "cd\x15", "ab\n|"},
		{"long" + altEnter + "xy" + up, "lo|ng\nxy"},
		{"long" + altEnter + "xy" + up + end + down, "long\nxy|"},
		{paste("a\rb\r\nc\nd\n"), "a\nb\nc\nd\n|"},
		{"<" + paste("\x03\x04\t\x1b[A\x1b[200~\x7f") + ">", "<\x03\x04\t\x1b[A\x1b[200~\x7f>|"},

		{"a\x1b[15~\x1b[1;2P\x1bOP\x1b[[A\x1b[3$\x00\x07b", "ab|"},
		{"a\x1bx\x1bé\x1b" + left, "ax|é"},
		{"ab\x1b[1\x01", "|ab"},

		{"new" + up, "second|"},
		{"new" + up + up + up, "first|"},
		{"new" + up + "!" + up + down, "second!|"},
		{"new" + up + down + down, "new|"},
	} {
		for _, piece := range []int{1, 4096} {
			history := []string{"first", "second"}
			d := newDraft(history, new([]rune))
			for _, k := range decode(c[0], piece) {
				d.press(k)
			}
			if got := string(d.text[:d.cursor]) + "|" + string(d.text[d.cursor:]); got != c[1] || history[1] != "second" {
				t.Errorf("%q gives %q, want %q; the history is %q", c[0], got, c[1], history)
			}
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add("one two\x17"+left+"\x19"+altEnter+"日本e\u0301"+up+up+"\x14", uint8(1), uint8(5))
	f.Add(paste("a\r\n\x1b[2J\u009b\u202e\t")+"\x1b[1;5D\x0b\r\n\x1b["+strings.Repeat("1", 40), uint8(3), uint8(0))
	f.Fuzz(func(t *testing.T, input string, piece, cols uint8) {
		input = input[:min(len(input), 300)]
		keys := decode(input, len(input)+1)
		if split := decode(input, int(piece)+1); !slices.Equal(split, keys) {
			t.Fatalf("in pieces the keys are %v, but at once %v", split, keys)
		}
		window := size{cols: 2 + int(cols%16), rows: 1 + int(cols/16)}
		d, s, shown := newDraft([]string{"a\nb"}, new([]rune)), &screen{prompt: "> "}, newEmulator(t, window)
		for _, k := range keys {
			if k < keyNone && k >= keyClearScreen {
				continue // the Editor's own
			}
			if d.press(k); k >= 0 && !utf8.ValidRune(rune(k)) {
				t.Fatalf("key %#x", k)
			}
			shown.write(s.show(d.text, d.cursor, window))
			// Drawing the changes must leave what drawing it all would.
			fresh := newEmulator(t, window)
			fresh.write((&screen{prompt: "> ", top: s.top}).show(d.text, d.cursor, window))
			if shown.String() != fresh.String() {
				t.Fatalf("for %q the screen is\n%s\nwant\n%s", string(d.text), shown, fresh)
			}
		}
	})
}
