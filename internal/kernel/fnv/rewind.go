package fnv

import (
	"encoding/binary"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
)

// A Rewinder takes a hash backwards, so that two goroutines can check one from both ends.
//
// With Q the inverse of the multiplier, undoing a step is h = h*Q ^ byte.
// So h*Q goes through the steps of a hash that multiplies by Q.
type Rewinder struct {
	timesInverse *Hash
	multiplier   uint64
	reversed     [blockBytes]byte
}

// NewRewinder starts from sum, the result of a hash with that multiplier.
func NewRewinder(k cpu.Kernel, multiplier, sum uint64) *Rewinder {
	// An odd number is its own inverse in three bits, and each of Newton's steps doubles that.
	inverse := multiplier
	for range 5 {
		inverse *= 2 - multiplier*inverse
	}
	r := &Rewinder{timesInverse: New(k, inverse), multiplier: multiplier}
	r.timesInverse.sum = sum * inverse
	return r
}

// Remove undoes the hashing of data, which must be the last of the bytes that remain.
func (r *Rewinder) Remove(data []byte) {
	for len(data) > 0 {
		n := min(len(data), blockBytes)
		rest, block := data[:len(data)-n], data[len(data)-n:]
		reverse(r.reversed[:n], block)
		if h := r.timesInverse; n == blockBytes && h.kernel != cpu.Generic {
			h.addBlock(r.reversed[:], rest[max(0, len(rest)-blockBytes):])
		} else {
			h.sum = h.serially(r.reversed[:n])
		}
		data = rest
	}
}

// Sum returns the hash of the bytes that remain.
func (r *Rewinder) Sum() uint64 { return r.timesInverse.sum * r.multiplier }

func reverse(dst, src []byte) {
	le, be := binary.LittleEndian, binary.BigEndian
	for ; len(dst) >= 32; dst = dst[32:] {
		d, s := (*[32]byte)(dst), (*[32]byte)(src[len(dst)-32:])
		le.PutUint64(d[0:], be.Uint64(s[24:]))
		le.PutUint64(d[8:], be.Uint64(s[16:]))
		le.PutUint64(d[16:], be.Uint64(s[8:]))
		le.PutUint64(d[24:], be.Uint64(s[0:]))
	}
	for i := range dst {
		dst[i] = src[len(dst)-1-i]
	}
}
