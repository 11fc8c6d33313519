package main

import (
	"bufio"
	"cmp"
	"os"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

// ggufAlignment starts rows on cache lines, as they start in a .trit file.
const ggufAlignment = 64

// writeGGUF writes a model without a tokenizer.
func writeGGUF(path string, metadata map[string]any, tensors []ggml.Tensor) error {
	metadata[ggml.AlignmentKey] = ggufAlignment
	metadata["tokenizer.ggml.model"] = "none"
	return writeFile(path, func(w *bufio.Writer) error { return ggml.Write(w, ggml.NewMetadata(metadata), tensors) })
}

// writeFile writes the pieces that produce makes, and syncs them so that no write-back disturbs the timing.
func writeFile(path string, produce func(w *bufio.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 4<<20)
	return cmp.Or(produce(w), w.Flush(), f.Sync(), f.Close())
}
