package ggml

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/f16"
)

var le = binary.LittleEndian

// Append appends whole blocks of weights as F32, F16, BF16, Q4, TQ2, Q2 or Q1.
// In the last three, each block's weights must be one scale times a trit.
func (t Type) Append(dst []byte, weights []float32) []byte {
	switch t {
	case F32:
		for _, w := range weights {
			dst = le.AppendUint32(dst, math.Float32bits(w))
		}
	case F16:
		for _, w := range weights {
			dst = le.AppendUint16(dst, f16.FromFloat32(w))
		}
	case BF16:
		for _, w := range weights {
			dst = le.AppendUint16(dst, bf16.FromFloat32(w))
		}
	case Q4:
		for block := range slices.Chunk(weights, t.BlockLen()) {
			dst = appendQ4(dst, block)
		}
	case TQ2:
		return t.appendTernary(dst, weights, fillTQ2)
	case Q2:
		return t.appendTernary(dst, weights, fillQ2)
	case Q1:
		return t.appendTernary(dst, weights, fillQ1)
	default:
		panic(fmt.Sprintf("ggml: no encoder for %s", t.Name()))
	}
	return dst
}

// appendQ4 appends a step, and then each weight's number of steps plus 8: those of the first half in the low nibbles.
// It takes the largest step of which every weight is a multiple, or else rounds them to the smallest.
func appendQ4(dst []byte, block []float32) []byte {
	const maxSteps = 7
	largest := max(slices.Max(block), -slices.Min(block))
	var step float32
	stepsOf := func(w float32) float32 { return float32(math.Round(float64(w / cmp.Or(step, 1)))) }
	for steps := range maxSteps {
		step = largest / float32(steps+1)
		if !slices.ContainsFunc(block, func(w float32) bool { return stepsOf(w)*step != w }) {
			break
		}
	}
	dst = le.AppendUint16(dst, f16.FromFloat32(step))
	half := len(block) / 2
	for i := range half {
		dst = append(dst, byte(stepsOf(block[i])+8)|byte(stepsOf(block[half+i])+8)<<4)
	}
	return dst
}

const signBit = 1 << 31

// appendTernary takes a block's largest magnitude as its scale, as llama.cpp does.
func (t Type) appendTernary(dst []byte, weights []float32, fill func(block []byte, weights []float32, scale uint16)) []byte {
	blockSize := t.BlockSize()
	for block := range slices.Chunk(weights, t.BlockLen()) {
		var largest uint32
		for _, w := range block {
			largest = max(largest, math.Float32bits(w)&^signBit)
		}
		dst = append(dst, make([]byte, blockSize)...)
		fill(dst[len(dst)-blockSize:], block, f16.FromFloat32(math.Float32frombits(largest)))
	}
	return dst
}

// fillTQ2 writes two halves of 32 bytes, each with four runs of 32 codes, the first in the low bits. Then the scale.
func fillTQ2(block []byte, weights []float32, scale uint16) {
	for e, w := range weights {
		block[e/128*32+e%32] |= code(w) << (e % 128 / 32 * 2)
	}
	le.PutUint16(block[64:], scale)
}

// fillQ2 writes the scale, then four codes to a byte, from the low bits.
func fillQ2(block []byte, weights []float32, scale uint16) {
	le.PutUint16(block, scale)
	for e, w := range weights {
		block[2+e/4] |= code(w) << (e % 4 * 2)
	}
}

// fillQ1 writes the scale, then a bit for each weight, set if it is positive. No weight is zero unless all are.
func fillQ1(block []byte, weights []float32, scale uint16) {
	le.PutUint16(block, scale)
	for e, w := range weights {
		block[2+e/8] |= min(code(w), 1) << (e % 8)
	}
}

// code returns a weight's trit plus one. It does not branch, since trits cannot be predicted.
func code(weight float32) byte {
	bits := math.Float32bits(weight)
	nonzero := (bits&^signBit + (signBit - 1)) >> 31
	return byte(1 + nonzero - 2*(nonzero&(bits>>31)))
}
