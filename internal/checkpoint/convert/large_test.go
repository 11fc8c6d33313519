package convert

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// TestRealCheckpoint converts the checkpoint that TRIT_CHECKPOINT names, and
// checks every matrix on every kernel against a plain loop.
func TestRealCheckpoint(t *testing.T) {
	input := os.Getenv("TRIT_CHECKPOINT")
	if input == "" {
		t.Skip("set TRIT_CHECKPOINT to a checkpoint's folder")
	}
	f, result := converted(t, Options{Input: input, Force: true, EmbedType: tritfmt.BF16})
	if result.Matrices == 0 {
		t.Fatal("the checkpoint has no projections")
	}
	engines := make(map[string]*tritfmt.Engine)
	for _, kernel := range tritfmt.Kernels() {
		engine, err := tritfmt.NewEngine(tritfmt.Options{Kernel: kernel})
		testkit.Check(t, err)
		defer engine.Close()
		engines[kernel] = engine
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, tensor := range f.Tensors() {
		if tensor.Type != tritfmt.Trit {
			continue
		}
		m, err := f.Matrix(tensor.Name)
		testkit.Check(t, err)
		x := make([]int8, m.Cols())
		for i := range x {
			x[i] = int8(rng.Uint32())
		}
		trits, _ := tritsOf(t, f, tensor.Name)
		want := make([]int32, m.Rows())
		for i, trit := range trits {
			want[i/len(x)] += int32(trit) * int32(x[i%len(x)])
		}
		for kernel, engine := range engines {
			got := make([]int32, m.Rows())
			if engine.Mul(x, tritfmt.Product{W: m, Y: got}); !slices.Equal(got, want) {
				t.Errorf("%s differs on %s", tensor.Name, kernel)
			}
		}
	}
	t.Logf("checked %d matrices on %v", result.Matrices, tritfmt.Kernels())
}

// BenchmarkConvert converts a BF16 master checkpoint of BitNet 2B4T's shape,
// 4.8 GB, in turn with a synced copy of it. It needs 10 GB of temporary space.
func BenchmarkConvert(b *testing.B) {
	if testing.Short() {
		b.Skip("writes 10 GB")
	}
	shapes := map[string][2]int{"model.embed_tokens.weight": {128256, 2560}}
	for layer := range 30 {
		for name, shape := range map[string][2]int{
			"q": {2560, 2560}, "k": {640, 2560}, "v": {640, 2560}, "o": {2560, 2560}, "gate": {6912, 2560}, "up": {6912, 2560}, "down": {2560, 6912},
		} {
			shapes[fmt.Sprintf("model.layers.%d.%s_proj.weight", layer, name)] = shape
		}
	}
	dir, size := ct.Sparse(b, shapes)
	weights, output := filepath.Join(dir, singleFile), filepath.Join(dir, "m.trit")
	fillWithWeights(b, weights, size)
	timed := func(job func()) float64 {
		start := time.Now()
		job()
		elapsed := time.Since(start)
		testkit.Check(b, os.Remove(output))
		return elapsed.Seconds()
	}
	var seconds, ratios []float64
	for b.Loop() {
		copying := timed(func() { syncedCopy(b, output, weights) })
		converting := timed(func() {
			_, err := Convert(b.Context(), Options{Input: dir, Output: output})
			testkit.Check(b, err)
		})
		seconds, ratios = append(seconds, converting), append(ratios, converting/copying)
	}
	slices.Sort(seconds)
	slices.Sort(ratios)
	b.ReportMetric(seconds[len(seconds)/2]*1e9, "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], "x-copy")
}

// fillWithWeights overwrites a safetensors file's data with normally distributed BF16.
func fillWithWeights(b *testing.B, path string, size int64) {
	rng := rand.New(rand.NewPCG(1, 2))
	var block []byte
	for range 1 << 20 {
		block = binary.LittleEndian.AppendUint16(block, uint16(math.Float32bits(float32(rng.NormFloat64()))>>16))
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	testkit.Check(b, err)
	var headerSize int64
	testkit.Check(b, binary.Read(f, binary.LittleEndian, &headerSize))
	for at := 8 + headerSize; at < size; at += int64(len(block)) {
		_, err := f.WriteAt(block[:min(int64(len(block)), size-at)], at)
		testkit.Check(b, err)
	}
	testkit.Check(b, f.Sync())
	testkit.Check(b, f.Close())
}

// syncedCopy does what dd bs=4M conv=fsync does.
func syncedCopy(b *testing.B, to, from string) {
	src, err := os.Open(from)
	testkit.Check(b, err)
	dst, err := os.Create(to)
	testkit.Check(b, err)
	// The wrappers keep the copy from being handed to the file system.
	_, err = io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, 4<<20))
	for _, err := range []error{err, dst.Sync(), dst.Close(), src.Close()} {
		testkit.Check(b, err)
	}
}
