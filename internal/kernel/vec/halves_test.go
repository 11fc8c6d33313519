package vec

import (
	"math"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// halfValue is IEEE 754's definition.
func halfValue(h uint16) float32 {
	exponent, fraction := int(h>>10&31), float64(h&1023)
	value := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		value = math.Inf(1)
	case exponent == 31:
		value = math.NaN()
	}
	return float32(math.Copysign(value, 1-float64(h>>15)*2))
}

func TestHalves(t *testing.T) {
	var halves, rounded []uint16
	var values, inputs []float32
	rounds := func(x float32, to uint16) { inputs, rounded = append(inputs, x, -x), append(rounded, to, to|0x8000) }
	for _, x := range []float32{65504, 65519.996, 65520, 1e5, math.MaxFloat32} {
		rounds(x, 0x7bff)
	}
	rounds(float32(math.Inf(1)), 0x7c00)
	rounds(math.SmallestNonzeroFloat32, 0)
	step := 1
	if testing.Short() {
		step = 31
	}
	for i := 0; i < 1<<16; i += step {
		h := uint16(i)
		halves, values = append(halves, h), append(values, halfValue(h))
		if h < 0x7bff {
			middle := (halfValue(h) + halfValue(h+1)) / 2
			rounds(halfValue(h), h)
			rounds(math.Nextafter32(middle, 0), h)
			rounds(middle, h+h&1)
			rounds(math.Nextafter32(middle, 1e9), h+1)
		}
	}
	for _, nan := range []uint32{0x7f800001, 0x7fc00000, 0xffffffff, 0x7f802000} {
		inputs, rounded = append([]float32{math.Float32frombits(nan)}, inputs...), append([]uint16{0x7e00}, rounded...)
	}

	wide, narrow := testkit.NewFence(t, 4*len(inputs)), testkit.NewFence(t, 2*len(inputs))
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		got := testkit.Place(wide, make([]float32, len(halves)), true)
		if FromHalves(k, got, testkit.Place(narrow, halves, true)); !testkit.SameBits(got, values) {
			t.Error("FromHalves differs from the definition")
		}
		codes := testkit.Place(narrow, make([]uint16, len(inputs)), true)
		ToHalves(k, codes, testkit.Place(wide, inputs, true))
		for i, h := range codes {
			if !testkit.SameBits([]float32{halfValue(h)}, []float32{halfValue(rounded[i])}) {
				t.Fatalf("%v became %#04x, want %#04x", inputs[i], h, rounded[i])
			}
		}
	})
}
