// Package kv8 is attention over keys and values in 8 bits, with the same bits from every kernel.
//
// Every query, key and value first goes through a Hadamard transform, which spreads a few large
// elements over all and changes no dot product. Each is then rounded to integer codes with one
// scale. So are the softmax's weights, with a scale for each page. Both of attention's
// products are then exact sums of integers, and only the scales and the softmax are floats.
package kv8

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/kernel/bf16"
	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/kernel/vec"
)

// PageTokens is how many positions a page holds.
const PageTokens = pageTokens

// A Page is one head's keys and values at PageTokens positions. It is the same bytes on every CPU:
//
//	offsets       [PageTokens]int32                  -queryBias times the sum of a key's codes
//	key scales    [PageTokens]BF16
//	value scales  [PageTokens]BF16
//	keys          [dim/4][PageTokens][4]int8         four elements of each key in turn
//	values        [dim/16][PageTokens/4][16][4]int8  for 16 elements, four positions of each in turn
//
// dim is the head's, padded to a multiple of 16. What is stored at a position that a
// query does not see has no effect on it, so a new page may hold anything.
type Page []byte

// PageBytes returns the length of a page.
func PageBytes(headDim int) int { return keysAt + 2*PageTokens*PaddedDim(headDim) }

// PaddedDim returns a head's size in whole steps of the kernels.
func PaddedDim(headDim int) int { return (headDim + stepCodes - 1) / stepCodes * stepCodes }

func (p Page) panelBytes() int { return (len(p) - keysAt) / 2 }
func (p Page) keys() []byte    { return p[keysAt:][:p.panelBytes()] }
func (p Page) values() []byte  { return p[keysAt+p.panelBytes():] }

// keyAt and valueAt return where an element is in its panel.
func keyAt(slot, element int) int { return element/4*4*PageTokens + 4*slot + element%4 }

func valueAt(slot, element int) int {
	return element/stripCols*stripCols*PageTokens + slot/4*4*stripCols + element%stripCols*4 + slot%4
}

// Store records the key and the value at one of the page's positions. It destroys both.
func (p Page) Store(k cpu.Kernel, slot int, key, value []float32) {
	keyMultiplier := prepare(k, key, p[keyScalesAt+2*slot:])
	valueMultiplier := prepare(k, value, p[valueScalesAt+2*slot:])
	keys, values := p.keys(), p.values()
	var keySum int32
	for first := 0; first < len(key); first += stepCodes {
		count := min(stepCodes, len(key)-first)
		var keyCodes, valueCodes [stepCodes]int8
		vec.Round(k, keyCodes[:count], key[first:], keyMultiplier)
		vec.Round(k, valueCodes[:count], value[first:], valueMultiplier)
		keyStep := keys[keyAt(slot, first):][:keyAt(0, stepCodes-1)+1]
		valueStep := values[valueAt(slot, first):][:valueAt(0, stepCodes-1)+1]
		for i := range stepCodes {
			keyStep[keyAt(0, i)] = byte(keyCodes[i])
			valueStep[valueAt(0, i)] = byte(valueCodes[i])
			keySum += int32(keyCodes[i])
		}
	}
	binary.LittleEndian.PutUint32(p[4*slot:], uint32(-queryBias*keySum))
}

// prepare transforms x, stores its scale, and returns the factor that takes it to its codes.
// If x is not finite, both are NaN.
func prepare(k cpu.Kernel, x []float32, scale []byte) (multiplier float32) {
	Transform(k, x)
	exact := 1 / vec.Multiplier(k, x)
	roundedUp := uint16((math.Float32bits(exact) + math.MaxUint16) >> 16) // so that no code passes 127
	binary.LittleEndian.PutUint16(scale, roundedUp)
	return 1 / bf16.ToFloat32(roundedUp)
}

// Transform is the Hadamard transform of a head, in the largest blocks that divide it. It is its own inverse.
func Transform(k cpu.Kernel, x []float32) { vec.Hadamard(k, x, len(x)&-len(x)) }
