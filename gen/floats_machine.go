package main

// A floatUnit is the instructions that only the float routines need.
type floatUnit interface {
	// remainder keeps what divide would drop.
	remainder(dst gpr, powerOfTwo int)
	loadOffset(dst gpr, src mem) // an int
	// prefetchSum prefetches at an address plus a register.
	prefetchSum(at mem, offset gpr)
	// bf16Loader returns a way to load half a vector's bytes of BF16 and widen them,
	// with one instruction besides the load. It may claim a register for a constant.
	bf16Loader() func(dst vreg, src mem)
	loadHalves(dst vreg, src mem)  // half a vector's bytes, widened
	storeHalves(dst mem, src vreg) // rounded to nearest even; it destroys src
	// swapRuns exchanges each run of n bytes with its neighbour. n is 4, 8, ... half the width.
	swapRuns(dst, src vreg, n int)
}

func floats(m machine) floatUnit { return m.(floatUnit) }

// unrolled does as many steps as count puts in counter, which may be none:
// body(factor) for as long as that many remain, and then body(1).
func unrolled(m machine, counter gpr, count func(), factor int, body func(steps int)) {
	repeat := func(steps int) {
		m.ifElse(counter, func() { m.loop(counter, func() { body(steps) }) }, func() {})
	}
	count()
	m.divide(counter, factor)
	repeat(factor)
	count()
	floats(m).remainder(counter, factor)
	repeat(1)
}

// cases emits body for each value from low to high, and runs the one that the named
// argument selects. The bodies may all use the same vector registers.
func cases(m machine, temp gpr, name string, low, high int, body func(value int)) {
	one := func() {
		m.comment("With %s = %d.", name, low)
		body(low)
	}
	if low == high {
		one()
		return
	}
	m.loadArg(temp, name)
	m.addImm(temp, -low)
	m.ifElse(temp, func() { cases(m, temp, name, low+1, high, body) }, one)
}

// newGrid returns rows of new registers.
func newGrid(m machine, rows, cols int) [][]vreg {
	grid := make([][]vreg, rows)
	for r := range grid {
		grid[r] = newVecs(m, cols)
	}
	return grid
}

// addProduct adds a*b to sum, rounding the product first. temp may be a or b.
func addProduct(m machine, sum, temp, a vreg, b source) {
	m.op(mulF32, temp, a, b)
	m.op(addF32, sum, sum, temp)
}

// addArg adds the named argument to each of the pointers.
func addArg(m machine, temp gpr, name string, pointers ...gpr) {
	m.loadArg(temp, name)
	for _, p := range pointers {
		m.add(p, temp)
	}
}

// An element is a type in which floats are stored.
type element struct {
	name   string
	bytes  int
	loader func(machine) func(dst vreg, src mem)
}

var (
	f32Element  = element{"F32", 4, func(m machine) func(vreg, mem) { return m.load }}
	bf16Element = element{"BF16", 2, func(m machine) func(vreg, mem) { return floats(m).bf16Loader() }}
	halfElement = element{"Halves", 2, func(m machine) func(vreg, mem) { return floats(m).loadHalves }}
)

// stored returns the bytes that these elements take where float32s would take n.
func (e element) stored(n int) int { return n / 4 * e.bytes }
