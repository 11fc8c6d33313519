package main

// A byteUnit is the instructions that only the head's screen and the hash need.
// A quad is 128 bits of a register, which x86 shuffles never leave.
type byteUnit interface {
	// loadAddress sets dst to base plus 16 times the uint32 at src.
	loadAddress(dst gpr, src mem, base gpr)
	loadQuads(dst vreg, src mem, apart int) // quad i from src + i*apart
	fillQuads(dst vreg, src mem)            // every quad from src
	xorBytes(dst, a vreg, b source)
	subBytes(dst, a, b vreg)
	// nibbleTable returns a way to replace each byte, which must be below 32,
	// with the one of the 16 at src that its low four bits select. It claims registers.
	nibbleTable(src mem) func(dst, index vreg)
	// nibbleJoiner returns a way to compute low + 16*high as int16s from int8s: the first eight
	// of each quad into dst[0], and the others into dst[1]. It may claim a register for a constant.
	nibbleJoiner() func(dst [2]vreg, low, high vreg)
	// addDotWords adds two products of int16s to each int32. Which meet in which lane of a
	// quad is up to the back end. temp may be a.
	addDotWords(acc, a, temp vreg, b source)
}

func bytewise(m machine) byteUnit { return m.(byteUnit) }

const quadBytes = 16
