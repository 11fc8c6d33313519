// Package fnv computes 64-bit FNV-1a with vector instructions.
//
// A step of the hash is h = (h ^ byte) * P, which looks serial. But the XOR only adds
// some d from -255 to 255, and d depends only on the byte and on the low byte of h. Given
// every d, the hash of a block is h * P^n plus a dot product of the d with powers of P.
//
// The low byte of h evolves on its own, and no bit of it depends on a higher one.
// So a block is cut into segments, which are run side by side from guessed starts. If the
// guesses are right below bit k, then each segment changes bit k just as it would from its
// true start, and a running XOR of those changes gives bit k of every start. A try
// for each bit finds all of the starts, and one more run gives every d. The low nibble goes first and
// then the high one, because that makes the multiplication a table of 16 bytes.
package fnv

import (
	"encoding/binary"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

const (
	offsetBasis = 0xcbf29ce484222325
	blockBytes  = segments * steps

	// A bundle is the segments whose sums the assembly adds up, as one run of bytes.
	bundleSegments = 8
	bundlePairs    = segments / bundleSegments / 2
	bundleBytes    = bundleSegments * steps
)

// A Hash is a hash in progress. Goroutines may not share one.
type Hash struct {
	// The arrays come first, where they are aligned.
	sheets  [3 * blockBytes]byte                  // nibbles of a block, transposed
	pending [blockBytes]byte                      // the start of a block
	powers  [steps * limbs * bundleSegments]int16 // what a d is worth at the end of its bundle
	sums    [2][limbs][bundlePairs][4]int32       // see weighSheets
	tables  [32]byte                              // a nibble times the multiplier: low nibbles, then high

	kernel                  cpu.Kernel
	multiplier, bundlePower uint64
	sum                     uint64 // of all but the pending bytes
	filled                  int
}

// New starts a hash with the given multiplier, which must be odd.
func New(k cpu.Kernel, multiplier uint64) *Hash {
	h := &Hash{kernel: k, multiplier: multiplier, bundlePower: 1, sum: offsetBasis}
	for n := range byte(16) {
		product := n * byte(multiplier)
		h.tables[n], h.tables[16+n] = product&15, product>>4
	}
	for i := bundleBytes - 1; i >= 0; i-- {
		h.bundlePower *= multiplier
		rest := h.bundlePower
		for limb := range limbs {
			digit := int16(rest)
			h.powers[(i%steps*limbs+limb)*bundleSegments+i/steps] = digit
			rest = (rest - uint64(digit)) >> 16
		}
	}
	return h
}

// Add hashes data. How the bytes are split between calls makes no difference.
func (h *Hash) Add(data []byte) {
	if h.kernel == cpu.Generic {
		h.sum = h.serially(data)
		return
	}
	if h.filled > 0 {
		n := copy(h.pending[h.filled:], data)
		if h.filled, data = h.filled+n, data[n:]; h.filled < blockBytes {
			return
		}
		h.addBlock(h.pending[:], nil)
	}
	for ; len(data) >= blockBytes; data = data[blockBytes:] {
		h.addBlock(data[:blockBytes], data[blockBytes:])
	}
	h.filled = copy(h.pending[:], data)
}

// Sum returns the hash of the bytes so far.
func (h *Hash) Sum() uint64 { return h.serially(h.pending[:h.filled]) }

func (h *Hash) serially(data []byte) uint64 {
	sum, multiplier := h.sum, h.multiplier
	for _, b := range data {
		sum = (sum ^ uint64(b)) * multiplier
	}
	return sum
}

// addBlock hashes one block, and meanwhile prefetches the next, if next has that much.
func (h *Hash) addBlock(block, next []byte) {
	k, sheets, tables := h.kernel, h.sheets[:], h.tables[:]
	if len(next) < blockBytes {
		next = block
	}
	splitNibbles(k, sheets, block)

	var low, high, ends [segments]byte
	for bit := range 4 {
		// A wrong bit 0 flips bit 1 at every step or at none, so the first try serves both.
		if bit != 1 {
			tryLow(k, ends[:], low[:], sheets, tables, next[bit*blockBytes/8:])
		}
		findBit(&low, &ends, bit, h.sum)
	}
	settleLow(k, low[:], sheets, tables)
	for bit := range 4 {
		tryHigh(k, ends[:], high[:], sheets, tables, next[(4+bit)*blockBytes/8:])
		findBit(&high, &ends, bit, h.sum>>4)
	}
	settleHigh(k, high[:], sheets, tables)

	weighSheets(k, unsafe.Slice(&h.sums[0][0][0][0], 2*limbs*bundlePairs*4), sheets, h.powers[:])
	sum := h.sum
	for pair := range bundlePairs {
		for i := range h.sums {
			s := &h.sums[i]
			added := total(&s[0][pair]) + total(&s[1][pair])<<16 + total(&s[2][pair])<<32 + total(&s[3][pair])<<48
			sum = sum*h.bundlePower + added
		}
	}
	h.sum = sum
}

func total(s *[4]int32) uint64 { return uint64(s[0]) + uint64(s[1]) + uint64(s[2]) + uint64(s[3]) }

// findBit fills in one bit of every segment's start, given the first segment's start
// and where each segment ends if that bit begins as 0.
func findBit(starts, ends *[segments]byte, bit int, first uint64) {
	const eachByte = 0x0101010101010101
	le, shift := binary.LittleEndian, uint(bit)&3
	before := first >> shift & 1 * eachByte
	for i := 0; i <= segments-8; i += 8 {
		// Multiplying gives the running sums of eight bytes, and only their parity counts.
		changes := le.Uint64(ends[i:i+8]) >> shift & eachByte * eachByte & eachByte
		le.PutUint64(starts[i:i+8], le.Uint64(starts[i:i+8])|(before^changes<<8)<<shift)
		before ^= changes >> 56 * eachByte
	}
}
