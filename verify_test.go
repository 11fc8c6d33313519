package tritfmt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// Each bit of a matrix's last row is set in turn, at every remainder of 64.
func TestVerifyFindsEveryBadBit(t *testing.T) {
	for cols := 65; cols <= 128; cols++ {
		m := must(Pack(make([]int8, 3*cols), 3, cols, 1))
		for col := range 128 {
			pos := 2*32 + col/64*16 + col%64/8
			for _, bytes := range [][]int{{pos}, {pos + 8}, {pos, pos + 8}} {
				clear(m.data)
				for _, i := range bytes {
					m.data[i] = 1 << (col % 8)
				}
				var got *PlaneError
				want := PlaneError{Row: 2, Beat: col / 64, Column: col, Padding: len(bytes) == 1}
				invalid := len(bytes) == 2 || col >= cols
				if errors.As(m.Verify(), &got) != invalid || invalid && *got != want {
					t.Fatalf("%d columns, bytes %d: got %v, want %+v (%v)", cols, bytes, got, want, invalid)
				}
			}
		}
	}
}

func TestVerifyAcrossSteps(t *testing.T) {
	const rows, cols = 9000, 130 // rows straddle the steps
	zeros := tritTensor("zeros", 2, 5)
	clear(zeros.trits)
	w := tritTensor("w", rows, cols)
	data := must(os.ReadFile(writeFile(t, "", tritTensor("empty", 0, 5), w, zeros)))
	f := must(Parse(data))

	counts := map[int8]int64{0: 10}
	for _, trit := range w.trits {
		counts[trit]++
	}
	report := must(f.Verify(context.Background()))
	if report.Plus != counts[1] || report.Zero != counts[0] || report.Minus != counts[-1] || !slices.Equal(report.ZeroMatrices, []string{"zeros"}) {
		t.Errorf("got %+v, want counts %v", report, counts)
	}

	must(f.Matrix("w")).data[8765*48+32] |= 1 << 2
	_, err := f.Verify(context.Background())
	wantError(t, err, `tensor "w": row 8765, beat 2, column 130`, "P2")
}

// However the two ends share the payload, they must find damage anywhere in it, and either kind of hash.
func TestVerifyHashesEveryStep(t *testing.T) {
	f := must(Parse(must(os.ReadFile(writeFile(t, "", dense("d", F32, verifyStep+5))))))
	payload := f.payload()
	serially := func(multiplier uint64) uint64 {
		hash := uint64(0xcbf29ce484222325)
		for _, b := range payload {
			hash = (hash ^ uint64(b)) * multiplier
		}
		return hash
	}
	for kind, multiplier := range map[HashKind]uint64{HashReference: 0x1000000001b3, HashStandard: 0x100000001b3} {
		f.header.hash = serially(multiplier)
		if report, err := f.Verify(context.Background()); report.Hash != kind || err != nil {
			t.Errorf("got %q and %v, want %q", report.Hash, err, kind)
		}
	}
	for _, at := range []int{0, 2*verifyStep + 9, len(payload) - 1} {
		payload[at] ^= 0x80
		_, err := f.Verify(context.Background())
		wantError(t, err, fmt.Sprintf("the payload gives 0x%016x", serially(0x1000000001b3)))
		payload[at] ^= 0x80
	}

	// The second goroutine takes nearly all of it if the first is held up.
	c := newHashCheck(payload, referenceMultiplier, serially(referenceMultiplier))
	ok, err := c.run(context.Background(), func(_, _ int64) {
		for c.unclaimed.Load() > 0 {
			runtime.Gosched()
		}
	}, nil)
	if !ok || err != nil || c.hashed != verifyStep {
		t.Errorf("got %v and %v, after meeting at byte %d", ok, err, c.hashed)
	}
}

func TestVerifyStopsWhenCancelled(t *testing.T) {
	f := openFile(t, writeFile(t, "", dense("d", F32, verifyStep)))
	ctx, cancel := context.WithCancel(context.Background())
	steps := 0
	_, err := f.Verify(progress.With(ctx, func(_, _ int64) { steps++; cancel() }))
	if !errors.Is(err, context.Canceled) || steps != 1 {
		t.Errorf("got %v after %d steps", err, steps)
	}
}
