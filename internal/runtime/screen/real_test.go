package screen

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// TestRealStates screens SmolLM2-135M's head at real positions, and logs what survives.
func TestRealStates(t *testing.T) {
	const cols = 576
	dir := os.Getenv("TRIT_SMOLLM2_STATES")
	if dir == "" || cpu.Best() == cpu.Generic {
		t.Skip("needs a vector kernel, and TRIT_SMOLLM2_STATES to name what testdata/states.py wrote")
	}
	read := func(name string) []float32 {
		data := testkit.Must(os.ReadFile(filepath.Join(dir, name)))
		floats := make([]float32, len(data)/4)
		vec.Widen(floats, data, 4)
		return floats
	}
	weights, states := read("head.f32"), read("states.f32")
	rows := len(weights) / cols
	r := newRig(t, cpu.Best(), newHead(t, tritfmt.BF16, rows, cols, func(r int, row []float32) { copy(row, weights[r*cols:]) }))
	for _, top := range []int{1, 40} {
		var shares []float64
		before := r.BytesRead()
		queries := []Query{r.query(nil, top)}
		for x := range slices.Chunk(states, cols) {
			queries[0].X = x
			r.wantScreened(queries...)
			shares = append(shares, 100*float64(survivorsOf(queries[0]))/float64(rows))
		}
		slices.Sort(shares)
		t.Logf("top %d at %d positions: a median of %.3f%% survive and at most %.3f%%; %.1f MB read of %.1f",
			top, len(shares), shares[len(shares)/2], shares[len(shares)-1],
			float64(r.BytesRead()-before)/1e6/float64(len(shares)), float64(len(r.head.Bytes()))/1e6)
	}
}
