package checkpoint_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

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
