package checkpoint_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestHalfFollowsIEEE754(t *testing.T) {
	for h := range 1 << 16 {
		exponent, fraction := h>>10&31, float64(h&1023)
		want := math.Ldexp(1024+fraction, exponent-25)
		switch {
		case exponent == 0:
			want = math.Ldexp(fraction, -24)
		case exponent == 31 && fraction == 0:
			want = math.Inf(1)
		case exponent == 31:
			want = math.NaN()
		}
		want = math.Copysign(want, float64(0x7fff-h))
		got := float64(checkpoint.Half(uint16(h)))
		if math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
			t.Fatalf("Half(%#04x) = %v, want %v", h, got, want)
		}
	}
}

func TestEveryRangeOfRearrangedBlocks(t *testing.T) {
	triples := &checkpoint.Encoding{BlockLen: 3, BlockSize: 1, Decode: func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = float32(int(src[i/3]) + i%3)
		}
	}}
	stored := &checkpoint.Stored{File: checkpoint.FromBytes("f", []byte{99, 0, 3, 6, 9}), Offset: 1, Encoding: triples}
	reversed := checkpoint.Rearranged{RunLen: 4, Locate: func(run int64) (*checkpoint.Stored, int64) { return stored, 8 - 4*run }}
	want := []float32{8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3}
	var scratch checkpoint.Scratch
	for end := range len(want) + 1 {
		for start := range end {
			got := make([]float32, end-start)
			testkit.Check(t, reversed.Read(got, int64(start), &scratch))
			if !slices.Equal(got, want[start:end]) {
				t.Fatalf("values %d to %d are %v, want %v", start, end, got, want[start:end])
			}
		}
	}
	if err := stored.Read(make([]float32, 13), 0, &scratch); !errors.Is(err, checkpoint.ErrTruncated) {
		t.Errorf("reading past the end gave %v", err)
	}
}

func TestMembers(t *testing.T) {
	var keys []string
	collect := func(key string, _ json.RawMessage) error {
		keys = append(keys, key)
		return nil
	}
	testkit.Check(t, checkpoint.Members([]byte("\ufeff{\r\n"+`"b": "\"`+strings.Repeat("[", 99)+`", "a": {"c": -Infinity}, "b": 2}  `), collect))
	if want := []string{"b", "a", "b"}; !slices.Equal(keys, want) {
		t.Errorf("keys are %q, want %q", keys, want)
	}
	for text, says := range map[string]string{
		``: "truncated", `{"a": [1`: "truncated", `{"a": 1`: "truncated", `[]`: "not an object", `{} {}`: "nothing more",
		`{"a": 1,}`: "invalid JSON", "\xff\xfe{\x00}\x00": "not UTF-8", `{"a":` + strings.Repeat("[", 65): "nesting",
	} {
		testkit.WantError(t, checkpoint.Members([]byte(text), collect), says)
	}
}

func TestCursorRefusesAHeaderOverItsLimit(t *testing.T) {
	c := checkpoint.NewCursor(checkpoint.FromBytes("f", make([]byte, 100)), 10)
	if len(c.Bytes(10)) != 10 || c.Bytes(1) != nil {
		t.Error("the limit is not at 10 bytes")
	}
	testkit.WantError(t, c.Err(), "f: ", "limit of 10")
}
