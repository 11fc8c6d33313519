package tritfmt

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/progress"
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
	zeros := ternary("zeros", 2, 5)
	clear(zeros.trits)
	w := ternary("w", rows, cols)
	data := must(os.ReadFile(writeFile(t, "", ternary("empty", 0, 5), w, zeros)))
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

func TestVerifyStopsWhenCancelled(t *testing.T) {
	f := openFile(t, writeFile(t, "", dense("d", F32, verifyStep)))
	ctx, cancel := context.WithCancel(context.Background())
	steps := 0
	_, err := f.Verify(progress.With(ctx, func(_, _ int64) { steps++; cancel() }))
	if !errors.Is(err, context.Canceled) || steps != 1 {
		t.Errorf("got %v after %d steps", err, steps)
	}
}
