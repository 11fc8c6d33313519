package tritfmt_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tritfmt/tritfmt"
)

// Open a file and multiply straight from its mapping.
func Example() {
	f, err := tritfmt.OpenVerified("testdata/conformance/valid/example.trit")
	if err != nil {
		panic(err)
	}
	defer f.Close()
	w, err := f.Matrix("w") // [[+1 -1 0] [0 +1 +1]]
	if err != nil {
		panic(err)
	}
	y := make([]int32, w.Rows())
	w.MatVec(y, []int8{10, 3, -128})
	fmt.Println(y)
	// Output: [7 -125]
}

func ExampleMatrix_Apply() {
	w, err := tritfmt.Pack([]int8{1, -1, 0, 0, 1, 1}, 2, 3, 0.5)
	if err != nil {
		panic(err)
	}
	y := make([]float32, w.Rows())
	w.Apply(y, []float32{1.27, 0.27, -0.07})
	fmt.Printf("%.3f\n", y)
	// Output: [0.500 0.100]
}

func ExampleCreate() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "tiny.trit")

	w, err := tritfmt.Create(path, []byte(`{"hidden_size":3}`), []tritfmt.Tensor{
		{Name: "gain", Type: tritfmt.F32, Shape: []int{3}},
		{Name: "w", Type: tritfmt.Trit, Shape: []int{2, 3}},
	})
	if err != nil {
		panic(err)
	}
	// The first error is final and Close returns it, so one check is enough.
	_ = w.Begin("gain", 1)
	_ = w.WriteFloats([]float32{1, 1, 2})
	_ = w.Begin("w", 0.5)
	_ = w.WriteTrits([]int8{1, -1, 0, 0, 1, 1})
	if err := w.Close(); err != nil {
		panic(err)
	}

	f, err := tritfmt.OpenVerified(path)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	for _, t := range f.Tensors() {
		fmt.Println(t.Name, t.Type, t.Shape, t.Scale)
	}
	// Output:
	// gain f32 [3] 1
	// w trit [2 3] 0.5
}

func ExampleFile_Verify() {
	for _, name := range []string{"valid/example.trit", "invalid/17-both-planes.trit"} {
		f, err := tritfmt.Open("testdata/conformance/" + name)
		if err != nil {
			panic(err)
		}
		report, err := f.Verify(context.Background())
		var bad *tritfmt.PlaneError
		switch {
		case errors.As(err, &bad):
			fmt.Printf("%s is bad at row %d, column %d\n", bad.Tensor, bad.Row, bad.Column)
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Printf("%s hash, %.0f%% zeros\n", report.Hash, 100*report.ZeroShare())
		}
		f.Close()
	}
	// Output:
	// reference hash, 33% zeros
	// q_proj is bad at row 14, column 222
}

// Multiply floats with a matrix that has a scale for each 64 columns.
func ExampleFile_Grouped() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "groups.trit")

	w, err := tritfmt.Create(path, nil, []tritfmt.Tensor{
		{Name: "up.weight.scales", Type: tritfmt.F32, Shape: []int{1, 2}},
		{Name: "up.weight.trits", Type: tritfmt.Trit, Shape: []int{1, 128}},
	})
	if err != nil {
		panic(err)
	}
	_ = w.Begin("up.weight.scales", 1)
	_ = w.WriteFloats([]float32{0.5, 2})
	_ = w.Begin("up.weight.trits", 1)
	_ = w.WriteTrits(slices.Repeat([]int8{1}, 128))
	if err := w.Close(); err != nil {
		panic(err)
	}

	f, err := tritfmt.OpenVerified(path)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	up, err := f.Grouped("up.weight")
	if err != nil {
		panic(err)
	}
	y := make([]float32, up.Rows())
	up.Apply(y, slices.Repeat([]float32{1}, up.Cols()))
	fmt.Printf("groups of %d: %.1f\n", up.GroupCols(), y)
	// Output: groups of 64: [160.0]
}

// Two matrices times a batch of two vectors, in one dispatch.
func ExampleEngine_Mul() {
	q, _ := tritfmt.Pack([]int8{1, -1, 0, 0, 1, 1}, 2, 3, 1)
	k, _ := tritfmt.Pack([]int8{1, 1, 1}, 1, 3, 1)
	engine, err := tritfmt.NewEngine(tritfmt.Options{})
	if err != nil {
		panic(err)
	}
	defer engine.Close()

	x := []int8{1, 2, 3, 10, 20, 30}
	queries, keys := make([]int32, 2*q.Rows()), make([]int32, 2*k.Rows())
	engine.Mul(x, tritfmt.Product{W: q, Y: queries}, tritfmt.Product{W: k, Y: keys})
	fmt.Println(queries, keys)
	// Output: [-1 5 -10 50] [6 60]
}
