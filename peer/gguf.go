package main

import (
	"bufio"
	"cmp"
	"context"
	"os"

	"github.com/tritfmt/tritfmt/internal/checkpoint/convert"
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

// writeAndConvert writes their file, and converts it to ours as tritc does.
func writeAndConvert(ours, theirs string, metadata map[string]any, tensors []ggml.Tensor) error {
	if err := writeGGUF(theirs, metadata, tensors); err != nil {
		return err
	}
	_, err := convert.Convert(context.Background(), convert.Options{Input: theirs, Output: ours, NarrowIfExact: true})
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeFile writes the pieces that produce makes, and syncs them so that no write-back disturbs the timing.
func writeFile(path string, produce func(w *bufio.Writer) error) error {
	partial := path + ".partial" // so that a later run never takes half a file for a whole one
	f, err := os.Create(partial)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 4<<20)
	if err := cmp.Or(produce(w), w.Flush(), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
