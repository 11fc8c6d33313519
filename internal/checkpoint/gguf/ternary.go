package gguf

import (
	"encoding/binary"
	"math"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

const i2sTrailerSize = 32

// claimI2S places an I2_S tensor, whose one scale follows its codes in a trailer.
func claimI2S(layout *checkpoint.Layout, t *checkpoint.Tensor, offset uint64) (err error) {
	stored, codesSize := t.Values.Storage(), t.StoredSize()
	if stored.Offset, err = layout.Claim(t.Name, offset, codesSize+i2sTrailerSize); err != nil {
		return err
	}
	var raw [4]byte
	if err := stored.File.Fill(raw[:], stored.Offset+codesSize); err != nil {
		return err
	}
	scale := math.Float32frombits(binary.LittleEndian.Uint32(raw[:]))
	if !(math.Abs(float64(scale)) <= math.MaxFloat32) {
		return t.Errorf("its scale is %v; the file is damaged: get a fresh copy", scale)
	}
	stored.Encoding = encodingI2S(scale)
	return nil
}

// encodingI2S has four runs of 32 weights in 32 bytes, the first in the high bits.
func encodingI2S(scale float32) *checkpoint.Encoding {
	codes := checkpoint.TritCodes(scale)
	return ternary(ggml.I2S, func(dst []float32, block []byte) {
		for run := range 4 {
			checkpoint.DecodeField(dst[32*run:], block, 6-2*run, &codes)
		}
	})
}

// decodeTQ2 reads two halves of 32 bytes, each with four runs of 32 weights,
// the first in the low bits. The scale comes last.
func decodeTQ2(dst []float32, block []byte) {
	codes := checkpoint.TritCodes(half(block[64:]))
	for run := range 8 {
		checkpoint.DecodeField(dst[32*run:], block[run/4*32:][:32], run%4*2, &codes)
	}
}

func beatTQ2(block []byte, beat int) checkpoint.Beat {
	codes := block[beat/2*32:][:32]
	var low, high uint64
	for word := range 4 {
		// Each byte has a code of the beat's first run, and above it one of its second.
		eight := binary.LittleEndian.Uint64(codes[8*word:]) >> (beat % 2 * 4)
		low |= (lowBits(eight) | lowBits(eight>>2)<<32) << (8 * word)
		high |= (lowBits(eight>>1) | lowBits(eight>>3)<<32) << (8 * word)
	}
	return beatOfCodes(low, high, half(block[64:]))
}

// lowBits gathers the lowest bit of each byte. The multiplication moves bit 8i to 56+i.
func lowBits(x uint64) uint64 { return x & 0x0101_0101_0101_0101 * 0x0102_0408_1020_4080 >> 56 }

// decodeTQ1 reads 52 bytes of base-3 digits, then the scale.
func decodeTQ1(dst []float32, block []byte) { decodeBase3(dst, block, 32) }

// decodePTQ1 reads a TQ1_0 block of half the length.
func decodePTQ1(dst []float32, block []byte) { decodeBase3(dst, block, 16) }

// decodeBase3 reads groups of n, n/2 and n/8 bytes, then the scale. A byte is a
// base-3 fraction of 256, and each of its digits belongs to another run.
func decodeBase3(dst []float32, block []byte, n int) {
	codes := checkpoint.TritCodes(half(block[len(block)-2:]))
	for _, group := range [...]struct{ bytes, digits int }{{n, 5}, {n / 2, 5}, {n / 8, 4}} {
		power := byte(1)
		for range group.digits {
			for i, b := range block[:group.bytes] {
				dst[i] = codes[uint(b*power)*3>>8&3]
			}
			dst, power = dst[group.bytes:], 3*power
		}
		block = block[group.bytes:]
	}
}

// decodeQ2 reads the scale, then four weights to a byte, the first in the low bits.
func decodeQ2(dst []float32, block []byte) {
	codes := checkpoint.TritCodes(half(block))
	checkpoint.DecodePairs(dst, block[2:], &codes)
}

func beatQ2(block []byte, beat int) checkpoint.Beat {
	codes := block[2+16*beat:]
	first, second := binary.LittleEndian.Uint64(codes), binary.LittleEndian.Uint64(codes[8:])
	low, high := evenBits(first)|evenBits(second)<<32, evenBits(first>>1)|evenBits(second>>1)<<32
	return beatOfCodes(low, high, half(block))
}

// beatOfCodes takes the low and the high bit of each weight's trit plus one.
func beatOfCodes(low, high uint64, scale float32) checkpoint.Beat {
	if low&high != 0 { // code 3
		return checkpoint.Beat{Scale: float32(math.NaN())}
	}
	return checkpoint.NewBeat(high, ^(low | high), scale)
}

// evenBits gathers bits 0, 2, 4 and so on into the low half, closing gaps of 1, 2, 4, 8 and 16 in turn.
func evenBits(x uint64) uint64 {
	x &= 0x5555_5555_5555_5555
	x = (x | x>>1) & 0x3333_3333_3333_3333
	x = (x | x>>2) & 0x0f0f_0f0f_0f0f_0f0f
	x = (x | x>>4) & 0x00ff_00ff_00ff_00ff
	x = (x | x>>8) & 0x0000_ffff_0000_ffff
	return (x | x>>16) & 0xffff_ffff
}

// decodeQ1 reads the scale, then a bit for each weight, which is set for plus.
func decodeQ1(dst []float32, block []byte) {
	codes := checkpoint.TritCodes(half(block))
	for i, b := range block[2:] {
		*(*[8]float32)(dst[8*i:]) = [8]float32{
			codes[b<<1&2], codes[b&2], codes[b>>1&2], codes[b>>2&2], codes[b>>3&2], codes[b>>4&2], codes[b>>5&2], codes[b>>6&2],
		}
	}
}

func beatQ1(block []byte, beat int) checkpoint.Beat {
	plus := binary.LittleEndian.Uint64(block[2+8*beat:])
	return checkpoint.NewBeat(plus, ^plus, half(block))
}
