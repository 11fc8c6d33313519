// Package split cuts a product's rows and vectors into tasks.
package split

// CeilDiv returns n/d rounded up, without overflow.
func CeilDiv[T int | uint64](n, d T) T {
	if n == 0 {
		return 0
	}
	return (n-1)/d + 1
}

// RoundUp returns the least multiple that is not below n.
func RoundUp[T int | uint64](n, multiple T) T { return CeilDiv(n, multiple) * multiple }

// Even is a number of things, cut into parts whose sizes differ by one at most.
type Even struct{ Things, Parts int }

// AtMost makes as few parts as it can with at most limit things in each.
func AtMost(things, limit int) Even { return Even{things, CeilDiv(things, limit)} }

// Part returns the things of part i. The larger parts come first.
func (e Even) Part(i int) (first, count int) {
	size := e.Things / e.Parts
	larger := e.Things % e.Parts
	if i < larger {
		return i * (size + 1), size + 1
	}
	return i*size + larger, size
}
