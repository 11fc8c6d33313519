package fnv

import (
	"bytes"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const standard = 1<<40 + 0x1b3

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestMatchesTheStandardLibrary(t *testing.T) {
	const size = 3*blockBytes + 77
	fence := testkit.NewFence(t, size)
	inputs := [][]byte{nil, randomBytes(size), randomBytes(2 * blockBytes), make([]byte, size), bytes.Repeat([]byte{0xff}, size)}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for i, data := range inputs {
			for _, piece := range []int{size, blockBytes, 2*blockBytes + 1, 1000} {
				h, want := New(k, standard), fnv.New64a()
				for part := range slices.Chunk(testkit.Place(fence, data, piece != blockBytes), piece) {
					h.Add(part)
					if _, _ = want.Write(part); h.Sum() != want.Sum64() {
						t.Fatalf("input %d in pieces of %d: got %#x, want %#x", i, piece, h.Sum(), want.Sum64())
					}
				}
			}
		}
	})
}

// Random multipliers and starts reach every table, and limbs of every size.
func TestAnyOddMultiplier(t *testing.T) {
	data, rng := randomBytes(blockBytes), rand.New(rand.NewPCG(1, 0))
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for low := uint64(1); low < 256; low += 2 {
			h := New(k, rng.Uint64()<<8|low)
			h.sum = rng.Uint64()
			want := h.serially(data)
			if h.Add(data); h.Sum() != want {
				t.Fatalf("multiplier %#x: got %#x, want %#x", h.multiplier, h.Sum(), want)
			}
		}
	})
}

func TestRewinderRetracesAHash(t *testing.T) {
	data := randomBytes(3*blockBytes + 77)
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		sumOf := func(n int) uint64 {
			h := fnv.New64a()
			_, _ = h.Write(data[:n])
			return h.Sum64()
		}
		for _, piece := range []int{len(data), blockBytes + 33, 5000} {
			r := NewRewinder(k, standard, sumOf(len(data)))
			for end := len(data); end > 0; end -= piece {
				start := max(0, end-piece)
				if r.Remove(data[start:end]); r.Sum() != sumOf(start) {
					t.Fatalf("back to byte %d in pieces of %d: got %#x, want %#x", start, piece, r.Sum(), sumOf(start))
				}
			}
		}
	})
}

func BenchmarkHash(b *testing.B) {
	data := randomBytes(256 << 10)
	for _, k := range cpu.Usable() {
		b.Run(k.String(), func(b *testing.B) {
			h := New(k, standard)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				h.Add(data)
			}
		})
	}
}
