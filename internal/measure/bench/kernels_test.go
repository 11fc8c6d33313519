package bench

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func TestKernelsCountsAPairAsOneMatrix(t *testing.T) {
	const rows, cols, groups = 130, 256, 2
	timeFile := func(scale float32) (KernelReport, error) {
		tensors := []tritfmt.Tensor{
			{Name: "plain.weight", Type: tritfmt.Trit, Shape: []int{rows, cols}},
			{Name: "w.weight.scales", Type: tritfmt.F32, Shape: []int{rows, groups}},
			{Name: "w.weight.trits", Type: tritfmt.Trit, Shape: []int{rows, cols}},
		}
		path := filepath.Join(t.TempDir(), "pair.trit")
		w := testkit.Must(tritfmt.Create(path, nil, tensors))
		for _, tensor := range tensors {
			if testkit.Check(t, w.Begin(tensor.Name, 1)); tensor.Type == tritfmt.Trit {
				testkit.Check(t, w.WriteTrits(slices.Repeat([]int8{1, 0, -1, 1}, rows*cols/4)))
			} else {
				testkit.Check(t, w.WriteFloats(slices.Repeat([]float32{scale}, rows*groups)))
			}
		}
		testkit.Check(t, w.Close())
		f := testkit.Must(tritfmt.Open(path))
		defer func() { testkit.Check(t, f.Close()) }()
		return Kernels(t.Context(), f, 1, 0)
	}
	report, err := timeFile(0.5)
	testkit.Check(t, err)
	if want := int64(2*rows*cols/4 + 4*rows*groups); report.Matrices != 2 || report.Bytes != want {
		t.Errorf("got %d matrices of %d bytes, want 2 of %d", report.Matrices, report.Bytes, want)
	}
	_, err = timeFile(-1)
	testkit.WantError(t, err, "w.weight.scales", "negative")
}
