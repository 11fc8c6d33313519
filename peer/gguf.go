package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"os"
	"slices"
)

// A ggmlType is a way to store weights: so many of them in so many bytes.
type ggmlType struct{ id, weights, bytes int }

var (
	ggmlF32  = ggmlType{0, 1, 4}
	ggmlBF16 = ggmlType{30, 1, 2}
	ggmlQ6K  = ggmlType{14, 256, 210}
	ggmlTQ2  = ggmlType{35, tq2Weights, tq2Bytes}
	ggmlQ2   = ggmlType{42, 64, 18}
)

// A ggufTensor is written a row at a time, in order.
type ggufTensor struct {
	name      string
	shape     []int // outermost first
	stored    ggmlType
	appendRow func(dst []byte, row int) []byte
}

func (t ggufTensor) rows() int {
	if len(t.shape) == 1 {
		return 1
	}
	return t.shape[0]
}

func (t ggufTensor) size() int64 {
	return int64(t.rows()) * int64(t.shape[len(t.shape)-1]/t.stored.weights*t.stored.bytes)
}

// ggufAlignment starts rows on cache lines, as they start in a .trit file.
const ggufAlignment = 64

var le = binary.LittleEndian

// writeGGUF writes a model without a tokenizer.
func writeGGUF(path string, metadata map[string]any, tensors []ggufTensor) error {
	metadata["general.alignment"], metadata["tokenizer.ggml.model"] = ggufAlignment, "none"
	header := le.AppendUint64(le.AppendUint64(le.AppendUint32([]byte("GGUF"), 3), uint64(len(tensors))), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		header = appendValue(appendText(header, key), metadata[key])
	}
	padding := func(size int64) []byte { return make([]byte, -size&(ggufAlignment-1)) }
	var offset int64
	for _, t := range tensors {
		header = le.AppendUint32(appendText(header, t.name), uint32(len(t.shape)))
		for _, dim := range slices.Backward(t.shape) {
			header = le.AppendUint64(header, uint64(dim))
		}
		header = le.AppendUint64(le.AppendUint32(header, uint32(t.stored.id)), uint64(offset))
		offset += t.size() + int64(len(padding(t.size())))
	}
	return writeFile(path, func(w *bufio.Writer) error {
		_, _ = w.Write(append(header, padding(int64(len(header)))...)) // Flush reports a failure
		var row []byte
		for _, t := range tensors {
			for r := range t.rows() {
				row = t.appendRow(row[:0], r)
				_, _ = w.Write(row)
			}
			_, _ = w.Write(padding(t.size()))
		}
		return nil
	})
}

func appendText(dst []byte, s string) []byte {
	return append(le.AppendUint64(dst, uint64(len(s))), s...)
}

func appendValue(dst []byte, value any) []byte {
	const uint32Value, int32Value, float32Value, boolValue, stringValue, arrayValue = 4, 5, 6, 7, 8, 9
	array := func(of uint32, n int) []byte {
		return le.AppendUint64(le.AppendUint32(le.AppendUint32(dst, arrayValue), of), uint64(n))
	}
	switch value := value.(type) {
	case int:
		return le.AppendUint32(le.AppendUint32(dst, uint32Value), uint32(value))
	case float64:
		return le.AppendUint32(le.AppendUint32(dst, float32Value), math.Float32bits(float32(value)))
	case bool:
		dst, _ = binary.Append(le.AppendUint32(dst, boolValue), le, value) // a bool always encodes
	case string:
		return appendText(le.AppendUint32(dst, stringValue), value)
	case []int32:
		dst, _ = binary.Append(array(int32Value, len(value)), le, value)
	case []string:
		dst = array(stringValue, len(value))
		for _, s := range value {
			dst = appendText(dst, s)
		}
	}
	return dst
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
