package export

import (
	"encoding/binary"
	"fmt"
	"math"
)

const (
	ggufVersion   = 3
	ggufAlignment = 32
)

// GGUF's types of value.
const (
	valueUint32  = 4
	valueInt32   = 5
	valueFloat32 = 6
	valueBool    = 7
	valueString  = 8
	valueArray   = 9
)

var le = binary.LittleEndian

// metadata is a GGUF file's keys and values, encoded.
type metadata struct {
	count   int
	encoded []byte
}

// set adds a key. An int is stored as GGUF's unsigned type, which is what llama.cpp wants of a size.
func (m *metadata) set(key string, value any) {
	kind, encoded := encodeValue(value)
	m.count++
	m.encoded = append(le.AppendUint32(appendString(m.encoded, key), kind), encoded...)
}

func encodeValue(value any) (kind uint32, encoded []byte) {
	switch v := value.(type) {
	case int:
		return valueUint32, le.AppendUint32(nil, uint32(v))
	case int32:
		return valueInt32, le.AppendUint32(nil, uint32(v))
	case float32:
		return valueFloat32, le.AppendUint32(nil, math.Float32bits(v))
	case bool:
		if v {
			return valueBool, []byte{1}
		}
		return valueBool, []byte{0}
	case string:
		return valueString, appendString(nil, v)
	case []int32:
		return valueArray, encodeArray(v)
	case []float32:
		return valueArray, encodeArray(v)
	case []bool:
		return valueArray, encodeArray(v)
	case []string:
		return valueArray, encodeArray(v)
	}
	panic(fmt.Sprintf("export: GGUF has no %T", value))
}

func encodeArray[T any](items []T) []byte {
	kind, _ := encodeValue(*new(T))
	encoded := le.AppendUint64(le.AppendUint32(nil, kind), uint64(len(items)))
	for _, item := range items {
		_, value := encodeValue(item)
		encoded = append(encoded, value...)
	}
	return encoded
}

func appendString(dst []byte, s string) []byte {
	return append(le.AppendUint64(dst, uint64(len(s))), s...)
}

// header returns all that comes before a file's tensors, without its padding.
func (m *metadata) header(outputs []output) []byte {
	h := le.AppendUint32([]byte("GGUF"), ggufVersion)
	h = le.AppendUint64(le.AppendUint64(h, uint64(len(outputs))), uint64(m.count))
	h = append(h, m.encoded...)
	var offset int64
	for _, o := range outputs {
		h = le.AppendUint32(appendString(h, o.name), uint32(len(o.shape)))
		for i := range o.shape {
			h = le.AppendUint64(h, uint64(o.shape[len(o.shape)-1-i]))
		}
		h = le.AppendUint64(le.AppendUint32(h, o.format.ggufType), uint64(offset))
		offset += o.size() + int64(padding(o.size(), ggufAlignment))
	}
	return h
}
