package gguf

import "encoding/binary"

// These decoders are for the types that llama-quantize gives to embeddings,
// heads, and matrices whose rows are not whole ternary blocks. Each product is
// rounded before it is added to, so that every CPU gives the same bits.

// smallCode returns weight i of 32 from 16 bytes of nibbles, which hold the first
// 16 weights in their low halves, and a word with each weight's fifth bit.
func smallCode(nibbles []byte, fifthBits uint32, i int) int {
	return int(nibbles[i%16]>>(i/16*4)&15) | int(fifthBits>>i&1)<<4
}

// decodeQ4 reads a scale and the nibbles, in which 8 is zero.
func decodeQ4(dst []float32, block []byte) {
	scale := half(block)
	for i := range dst {
		dst[i] = scale * float32(smallCode(block[2:], 0, i)-8)
	}
}

// decodeQ4WithMinimum reads a scale, a minimum and the nibbles.
func decodeQ4WithMinimum(dst []float32, block []byte) {
	scale, minimum := half(block), half(block[2:])
	for i := range dst {
		dst[i] = float32(scale*float32(smallCode(block[4:], 0, i))) + minimum
	}
}

// decodeQ5 reads a scale, the fifth bits and the nibbles. 16 is zero.
func decodeQ5(dst []float32, block []byte) {
	scale, fifthBits := half(block), binary.LittleEndian.Uint32(block[2:])
	for i := range dst {
		dst[i] = scale * float32(smallCode(block[6:], fifthBits, i)-16)
	}
}

// decodeQ5WithMinimum reads a scale, a minimum, the fifth bits and the nibbles.
func decodeQ5WithMinimum(dst []float32, block []byte) {
	scale, minimum, fifthBits := half(block), half(block[2:]), binary.LittleEndian.Uint32(block[4:])
	for i := range dst {
		dst[i] = float32(scale*float32(smallCode(block[8:], fifthBits, i))) + minimum
	}
}

// unevenLevels are what the nibbles of the IQ4 types stand for.
var unevenLevels = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// decodeIQ4NL reads a scale and the nibbles.
func decodeIQ4NL(dst []float32, block []byte) {
	scale := half(block)
	for i := range dst {
		dst[i] = scale * unevenLevels[smallCode(block[2:], 0, i)]
	}
}

// decodeIQ4XS reads a factor, then the high bit pairs and the low nibbles of a
// six-bit scale for each run of 32 weights, then the runs' nibbles.
func decodeIQ4XS(dst []float32, block []byte) {
	unit, high, low := half(block), binary.LittleEndian.Uint16(block[2:]), block[4:8]
	for run := range 8 {
		scale := int(low[run/2]>>(run%2*4)&15) | int(high>>(2*run)&3)<<4
		for i := range 32 {
			dst[32*run+i] = unit * float32(scale-32) * unevenLevels[smallCode(block[8+16*run:], 0, i)]
		}
	}
}

// pairCode returns weight i of 256 from two halves of 32 bytes, each with four runs of 32.
func pairCode(pairs []byte, i int) int { return int(pairs[i/128*32+i%32] >> (i % 128 / 32 * 2) & 3) }

// decodeQ2K reads a four-bit scale and minimum for each run of 16 weights,
// the bit pairs, and the factors of the scales and of the minimums.
func decodeQ2K(dst []float32, block []byte) {
	packed, pairs, scaleUnit, minimumUnit := block[:16], block[16:80], half(block[80:]), half(block[82:])
	for i := range dst {
		step, floor := scaleUnit*float32(packed[i/16]&15), float32(minimumUnit*float32(packed[i/16]>>4))
		dst[i] = float32(step*float32(pairCode(pairs, i))) - floor
	}
}

// decodeQ3K reads the third bits, the bit pairs, 12 bytes with a six-bit scale
// for each run of 16 weights, and the factor of those scales. 4 is zero.
func decodeQ3K(dst []float32, block []byte) {
	thirdBits, pairs, packed, unit := block[:32], block[32:96], block[96:108], half(block[108:])
	for i := range dst {
		run := i / 16
		scale := int(packed[run%8]>>(run/8*4)&15) | int(packed[8+run%4]>>(run/4*2)&3)<<4
		code := pairCode(pairs, i) | int(thirdBits[i%32]>>(i/32)&1)<<2
		dst[i] = unit * float32(scale-32) * float32(code-4)
	}
}

// decodeQ8 reads a scale and 32 signed bytes.
func decodeQ8(dst []float32, block []byte) {
	scale := half(block)
	for i, q := range block[2:] {
		dst[i] = scale * float32(int8(q))
	}
}

// decodeQ4K reads two factors, 12 bytes with a six-bit scale and minimum for
// each run of 32 weights, and the nibbles: two runs in every 32 bytes.
func decodeQ4K(dst []float32, block []byte) { decodeNibblesK(dst, block, new([32]byte), block[16:]) }

// decodeQ5K reads a Q4_K block that has 32 bytes of fifth bits before the nibbles.
func decodeQ5K(dst []float32, block []byte) {
	decodeNibblesK(dst, block, (*[32]byte)(block[16:]), block[48:])
}

func decodeNibblesK(dst []float32, block []byte, fifthBits *[32]byte, nibbles []byte) {
	scaleUnit, minimumUnit, packed := half(block), half(block[2:]), block[4:16]
	for run := range 8 {
		scale, minimum := packed[run]&63, packed[run+4]&63
		if run >= 4 {
			scale = packed[run+4]&15 | packed[run-4]>>6<<4
			minimum = packed[run+4]>>4 | packed[run]>>6<<4
		}
		step, floor := scaleUnit*float32(scale), float32(minimumUnit*float32(minimum))
		for i, b := range nibbles[run/2*32:][:32] {
			dst[32*run+i] = float32(step*float32(b>>(run%2*4)&15|fifthBits[i]>>run&1<<4)) - floor
		}
	}
}

// decodeQ6K reads 128 bytes of low nibbles, 64 of high bit pairs, a signed
// scale for every 16 weights, and the factor of those scales.
func decodeQ6K(dst []float32, block []byte) {
	low, high, scales, unit := block[:128], block[128:192], block[192:208], half(block[208:])
	for run := range 8 {
		part, quarter := run/4, run%4
		for i := range 32 {
			q := low[64*part+quarter%2*32+i]>>(quarter/2*4)&15 | high[32*part+i]>>(2*quarter)&3<<4
			dst[32*run+i] = unit * float32(int8(scales[2*run+i/16])) * float32(int(q)-32)
		}
	}
}
