package v0

import (
	"errors"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// example holds w = 0.5 x [[+1, -1, 0], [0, +1, +1]]. The comments give offsets.
const example = "TRIT\x00\x00\x00\x00" + "\x02\x00\x00\x00{}" + // version 4, config_len 8
	"\x01\x00\x00\x00" + "\x01\x00w" + "\x01\x02" + // count 14, dtype 21, ndim 22
	"\x02\x00\x00\x00\x03\x00\x00\x00" + "\x00\x00\x00\x3f" + // dims 23, scale 31
	"\x00\x00\x00\x00\x00\x00\x00\x00" + "\x02\x00\x00\x00\x00\x00\x00\x00" + // offset 35, byte_len 43
	"\x09\x05"

func TestCodesRunOnAcrossRows(t *testing.T) {
	model, err := Read(checkpoint.FromBytes("f", []byte(example)))
	testkit.Check(t, err)
	w := model.Tensors[0]
	if got := ct.Values(t, w); !slices.Equal(got, []float32{1, -1, 0, 0, 1, 1}) || w.Scale != 0.5 || string(model.Config) != "{}" {
		t.Errorf("got %v with scale %v and config %q", got, w.Scale, model.Config)
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	for n := range len(example) {
		if _, err := Read(checkpoint.FromBytes("f", []byte(example[:n]))); !errors.Is(err, checkpoint.ErrTruncated) {
			t.Fatalf("the first %d bytes gave %v", n, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	for _, c := range []struct {
		at    int
		value byte
		says  string
	}{
		{0, 'X', "bad magic"}, {4, 1, "already version 1"}, {4, 2, "version 2"}, {11, 2, "config has"},
		{15, 1, "truncated"}, {17, 1, "over the limit"}, {21, 2, "unknown dtype 2"}, {21, 0, "needs 24"},
		{26, 0x80, "too large"}, {34, 0, "scale 0"}, {34, 0xbf, "scale -0.5"}, {42, 0xff, "truncated"}, {43, 1, "needs 2"},
	} {
		file := []byte(example)
		file[c.at] = c.value
		_, err := Read(checkpoint.FromBytes("old.trit", file))
		testkit.WantError(t, err, "old.trit: ", c.says)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(example))
	f.Add(ct.ReadFile(f, "../../../../testdata/conformance/convert/v0.trit"))
	f.Fuzz(func(t *testing.T, file []byte) {
		model, err := Read(checkpoint.FromBytes("f", file))
		if err != nil {
			return
		}
		for _, tensor := range model.Tensors {
			ct.Values(t, tensor) // fails if a tensor that was accepted cannot be read
		}
	})
}
