package ggml

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
)

// Magic starts every GGUF file.
const Magic = "GGUF"

// A file's tensors start at multiples of DefaultAlignment, unless its AlignmentKey gives another.
const (
	AlignmentKey     = "general.alignment"
	DefaultAlignment = 32
)

const version = 3

// Metadata is a file's keys and values, in the order that they are set. The zero value is ready to use.
type Metadata struct {
	count     int
	encoded   []byte
	alignment int
}

// Raw is a metadata value as it is stored, starting with its type.
type Raw []byte

// NewMetadata sets each key of a map, in sorted order.
func NewMetadata(values map[string]any) *Metadata {
	m := new(Metadata)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		m.Set(key, values[key])
	}
	return m
}

// Set adds a key. Its value is an int, int32, float32, float64, bool or string, a slice of one of them, or Raw.
// An int is stored as GGUF's unsigned type, which is what llama.cpp wants of a size.
func (m *Metadata) Set(key string, value any) {
	m.count++
	m.encoded = appendString(m.encoded, key)
	if raw, isRaw := value.(Raw); isRaw {
		m.encoded = append(m.encoded, raw...)
		return
	}
	kind, encoded := encodeValue(value)
	m.encoded = le.AppendUint32(m.encoded, kind)
	m.encoded = append(m.encoded, encoded...)
	if key == AlignmentKey {
		m.alignment, _ = value.(int)
	}
}

func encodeValue(value any) (kind uint32, encoded []byte) {
	switch v := value.(type) {
	case int:
		return ValueU32, le.AppendUint32(nil, uint32(v))
	case int32:
		return ValueI32, le.AppendUint32(nil, uint32(v))
	case float32:
		return ValueF32, le.AppendUint32(nil, math.Float32bits(v))
	case float64:
		return ValueF64, le.AppendUint64(nil, math.Float64bits(v))
	case bool:
		if v {
			return ValueBool, []byte{1}
		}
		return ValueBool, []byte{0}
	case string:
		return ValueString, appendString(nil, v)
	case []int:
		return ValueArray, encodeArray(v)
	case []int32:
		return ValueArray, encodeArray(v)
	case []float32:
		return ValueArray, encodeArray(v)
	case []float64:
		return ValueArray, encodeArray(v)
	case []bool:
		return ValueArray, encodeArray(v)
	case []string:
		return ValueArray, encodeArray(v)
	}
	panic(fmt.Sprintf("ggml: GGUF has no %T", value))
}

func encodeArray[T any](items []T) []byte {
	kind, _ := encodeValue(*new(T))
	encoded := le.AppendUint32(nil, kind)
	encoded = le.AppendUint64(encoded, uint64(len(items)))
	for _, item := range items {
		_, value := encodeValue(item)
		encoded = append(encoded, value...)
	}
	return encoded
}

func appendString(dst []byte, s string) []byte {
	return append(le.AppendUint64(dst, uint64(len(s))), s...)
}

// A Tensor is one tensor of a file that is being written.
type Tensor struct {
	Name  string
	Shape []int // outermost first
	Type  Type
	Size  int64                 // in bytes
	Write func(io.Writer) error // writes that many
}

// ByRows returns a tensor that is made a row of its last dimension at a time, in order.
func ByRows(name string, shape []int, t Type, appendRow func(dst []byte, row int) []byte) Tensor {
	last := len(shape) - 1
	rows := 1
	for _, n := range shape[:last] {
		rows *= n
	}
	write := func(w io.Writer) error {
		var row []byte
		for r := range rows {
			row = appendRow(row[:0], r)
			if _, err := w.Write(row); err != nil {
				return err
			}
		}
		return nil
	}
	return Tensor{Name: name, Shape: shape, Type: t, Size: int64(rows) * int64(t.RowSize(shape[last])), Write: write}
}

// Write writes a whole file.
func Write(file io.Writer, m *Metadata, tensors []Tensor) error {
	alignment := int64(DefaultAlignment)
	if m.alignment > 0 {
		alignment = int64(m.alignment)
	}
	padding := func(size int64) int64 { return -size & (alignment - 1) }

	header := le.AppendUint32([]byte(Magic), version)
	header = le.AppendUint64(header, uint64(len(tensors)))
	header = le.AppendUint64(header, uint64(m.count))
	header = append(header, m.encoded...)
	var offset int64
	for _, t := range tensors {
		header = appendString(header, t.Name)
		header = le.AppendUint32(header, uint32(len(t.Shape)))
		for _, dim := range slices.Backward(t.Shape) {
			header = le.AppendUint64(header, uint64(dim))
		}
		header = le.AppendUint32(header, uint32(t.Type))
		header = le.AppendUint64(header, uint64(offset))
		offset += t.Size + padding(t.Size)
	}

	// A bufio.Writer keeps its first error, which Flush then reports.
	w := bufio.NewWriterSize(file, 1<<20)
	zeros := make([]byte, alignment)
	_, _ = w.Write(header)
	_, _ = w.Write(zeros[:padding(int64(len(header)))])
	for _, t := range tensors {
		if err := t.Write(w); err != nil {
			return err
		}
		_, _ = w.Write(zeros[:padding(t.Size)])
	}
	return w.Flush()
}
