package gguf

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

const (
	maxKeys       = 1 << 16
	maxArrayDepth = 8
	maxStrings    = 1 << 21 // in one array
)

// metadata holds a file's keys. A value is a bool, int64, float64, string,
// []string or numbers; an array of arrays, which no known key has, is nil.
//
// The getters return a fallback for an absent key. A key of the wrong type
// also sets err, which the caller checks once.
type metadata struct {
	values map[string]any
	err    error
}

// numbers is an array of fixed-size values, as it is stored.
type numbers struct {
	valueType uint64
	raw       []byte
}

func readMetadata(c *checkpoint.Cursor) *metadata {
	count := c.Uint(8)
	if count > maxKeys {
		c.Failf("%d metadata keys are over the limit of %d", count, maxKeys)
	}
	m := &metadata{values: make(map[string]any)}
	for ; count > 0 && c.Err() == nil; count-- {
		key := readString(c)
		if m.has(key) {
			c.Failf("duplicate metadata key %q", key)
		}
		m.values[key] = readValue(c, c.Uint(4))
	}
	return m
}

func readString(c *checkpoint.Cursor) string { return string(c.Bytes(c.Uint(8))) }

func readValue(c *checkpoint.Cursor, valueType uint64) any {
	switch valueType {
	case ggml.ValueString:
		return readString(c)
	case ggml.ValueArray:
		return readArray(c, 1)
	}
	if one := readNumbers(c, valueType, 1); c.Err() == nil {
		return one.at(0)
	}
	return nil
}

func readArray(c *checkpoint.Cursor, depth int) any {
	valueType, count := c.Uint(4), c.Uint(8)
	switch valueType {
	case ggml.ValueString:
		if count > maxStrings {
			c.Failf("an array of %d strings is over the limit of %d", count, maxStrings)
		}
		if !c.Holds(count, 8) {
			return nil
		}
		texts := make([]string, count)
		for i := range texts {
			texts[i] = readString(c)
		}
		return texts
	case ggml.ValueArray:
		if depth == maxArrayDepth {
			c.Failf("the nesting of arrays is over the limit of %d levels", maxArrayDepth)
		}
		for ; count > 0 && c.Holds(count, 12); count-- {
			readArray(c, depth+1)
		}
		return nil
	}
	return readNumbers(c, valueType, count)
}

func readNumbers(c *checkpoint.Cursor, valueType, count uint64) numbers {
	size := valueSize(valueType)
	if size == 0 {
		c.Failf("unknown metadata value type %d", valueType)
	} else if c.Holds(count, size) {
		return numbers{valueType, c.Bytes(count * uint64(size))}
	}
	return numbers{}
}

// valueSize returns the size of a fixed-size type, and 0 for any other.
func valueSize(valueType uint64) int {
	switch valueType {
	case ggml.ValueU8, ggml.ValueI8, ggml.ValueBool:
		return 1
	case ggml.ValueU16, ggml.ValueI16:
		return 2
	case ggml.ValueU32, ggml.ValueI32, ggml.ValueF32:
		return 4
	case ggml.ValueU64, ggml.ValueI64, ggml.ValueF64:
		return 8
	}
	return 0
}

func (n numbers) len() int { return len(n.raw) / valueSize(n.valueType) }

// at returns one value as a bool, an int64 or a float64.
func (n numbers) at(i int) any {
	size := valueSize(n.valueType)
	var wide [8]byte
	copy(wide[:], n.raw[i*size:][:size])
	bits := binary.LittleEndian.Uint64(wide[:])
	switch n.valueType {
	case ggml.ValueBool:
		return bits != 0
	case ggml.ValueF32:
		return float64(math.Float32frombits(uint32(bits)))
	case ggml.ValueF64:
		return math.Float64frombits(bits)
	case ggml.ValueI8, ggml.ValueI16, ggml.ValueI32:
		unused := 64 - 8*size
		return int64(bits<<unused) >> unused
	}
	return int64(bits)
}

// isSet reads a flag, which may be stored as a number.
func (n numbers) isSet(i int) bool { return n.at(i) != false && n.at(i) != int64(0) }

func (m *metadata) has(key string) bool {
	_, ok := m.values[key]
	return ok
}

func (m *metadata) reject(key string) {
	if m.err == nil {
		m.err = fmt.Errorf("metadata key %q has a value of the wrong type or range", key)
	}
}

func get[T any](m *metadata, key string, fallback T) T {
	if value, ok := m.values[key].(T); ok {
		return value
	}
	if m.has(key) {
		m.reject(key)
	}
	return fallback
}

// integer returns a count or an index.
func (m *metadata) integer(key string, fallback int) int {
	n := get(m, key, int64(fallback))
	if m.has(key) && (n < 0 || n > math.MaxInt32) {
		m.reject(key)
		return fallback
	}
	return int(n)
}

// float returns a finite number.
func (m *metadata) float(key string, fallback float32) float32 {
	if n, ok := m.values[key].(int64); ok {
		return float32(n)
	}
	x := get(m, key, float64(fallback))
	if !(math.Abs(x) <= math.MaxFloat32) {
		m.reject(key)
		return fallback
	}
	return float32(x)
}
