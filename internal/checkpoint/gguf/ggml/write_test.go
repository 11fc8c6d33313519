package ggml

import (
	"bytes"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The bytes are spelled out from GGUF's specification, since the reader's tests rely on this writer.
func TestWriteFollowsTheSpecification(t *testing.T) {
	const wide = "\x00\x00\x00\x00\x00\x00\x00" // the rest of a 64-bit number
	header := "GGUF\x03\x00\x00\x00" + "\x02" + wide + "\x02" + wide +
		"\x11" + wide + "general.alignment" + "\x04\x00\x00\x00" + "\x10\x00\x00\x00" +
		"\x01" + wide + "k" + "\x09\x00\x00\x00" + "\x08\x00\x00\x00" + "\x01" + wide + "\x02" + wide + "hi" +
		"\x01" + wide + "a" + "\x03\x00\x00\x00" + "\x01" + wide + "\x02" + wide + "\x03" + wide + "\x01\x00\x00\x00" + "\x00" + wide +
		"\x01" + wide + "b" + "\x01\x00\x00\x00" + "\x40" + wide + "\x2a\x00\x00\x00" + "\x10" + wide
	want := header + strings.Repeat("\x00", -len(header)&15) +
		"\x00\x00\x00\x3c\x00\x40\x00\x42\x00\x44\x00\x45" + strings.Repeat("\x00", 4) +
		"\x00\x38" + "\x52" + strings.Repeat("\x55", 15) + strings.Repeat("\x00", 14)

	trits := make([]float32, 64)
	copy(trits, []float32{0.5, -0.5})
	var got bytes.Buffer
	testkit.Check(t, Write(&got, NewMetadata(map[string]any{"k": []string{"hi"}, AlignmentKey: 16}), []Tensor{
		ByRows("a", []int{3, 2, 1}, F16, func(dst []byte, row int) []byte { return F16.Append(dst, []float32{float32(row)}) }),
		ByRows("b", []int{64}, Q2, func(dst []byte, _ int) []byte { return Q2.Append(dst, trits) }),
	}))
	if got.String() != want {
		t.Errorf("got\n%q\nwant\n%q", got.String(), want)
	}
}
