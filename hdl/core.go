// Package hdl drives and models tritcore, the matrix-vector engine in this
// directory's rtl folder. README.md, in this directory, describes the hardware.
//
// A [Driver] multiplies on tritcore_axi, the memory-mapped accelerator, through a
// [Device]. An [Accelerator] is a Device that needs no hardware.
//
// A [Core] is the bare core, bit for bit and cycle for cycle at its ports. It is
// stepped a clock at a time, as the reference in a testbench or a system model.
// [Run] sends one matrix through a Core and counts the cycles.
package hdl

import (
	"fmt"
	"math/bits"
)

const (
	wordCols  = 8  // activations in a transfer on s_x
	beatCols  = 64 // weights in a transfer on s_w
	beatBytes = 16

	// maxMaxCols is the longest row of whole beats whose sum fits 32 bits.
	maxMaxCols = 1<<24 - beatCols

	// stages counts the registers between s_w and the output register.
	stages = 10

	// Cycles from the transfer at fault to the first in which err is high.
	vectorErrLatency = 2
	matrixErrLatency = 4
)

// Inputs holds the input ports for one cycle. It is a plain value: goroutines
// may share one that none of them changes.
type Inputs struct {
	Reset bool // rst

	XData  uint64 // s_x_tdata: eight int8 activations, lowest column in the lowest byte
	XLast  bool   // s_x_tlast
	XValid bool   // s_x_tvalid

	WPos   uint64 // s_w_tdata[63:0]: the columns whose weight is +1
	WNeg   uint64 // s_w_tdata[127:64]: the columns whose weight is -1
	WLast  bool   // s_w_tlast
	WValid bool   // s_w_tvalid

	YReady bool // m_y_tready
}

// Outputs holds the output ports for one cycle. It is a plain value: goroutines
// may share one that none of them changes.
type Outputs struct {
	XReady bool // s_x_tready
	WReady bool // s_w_tready

	YData  int32 // m_y_tdata: one row's sum
	YLast  bool  // m_y_tlast
	YValid bool  // m_y_tvalid

	Err bool // err
}

// A Core is one tritcore. Make it with [NewCore], and do not copy it.
// Goroutines must not share a Core without a lock; separate Cores share nothing.
type Core struct {
	maxCols int // in whole beats

	phase phase
	pause int // cycles left with both inputs closed before phase begins

	x   []int8
	col int   // where in its row the next beat starts
	sum int32 // of the row's beats so far

	pipe  [stages]result
	spare result // the skid slot; while it is valid the pipe stands still
	out   result

	errIn int // cycles until err rises, or 0 if no error is on its way
	err   bool
}

// A phase names the input stream that the core is serving.
type phase int

const (
	vectorPhase phase = iota
	matrixPhase
)

// A result is a finished row on its way to m_y, or a bubble.
type result struct {
	sum   int32
	last  bool
	valid bool
}

// NewCore returns a core as a reset leaves it. maxCols is the RTL's MAX_COLS:
// 1 to 16,777,152, and rounded up to a multiple of 64.
func NewCore(maxCols int) (*Core, error) {
	if err := checkMaxCols(maxCols); err != nil {
		return nil, err
	}
	c := &Core{maxCols: wholeBeats(maxCols)}
	c.reset()
	return c, nil
}

func checkMaxCols(maxCols int) error {
	if maxCols < 1 || maxCols > maxMaxCols {
		return fmt.Errorf("hdl: a core has 1 to %d columns, not %d", maxMaxCols, maxCols)
	}
	return nil
}

// Outputs returns the output ports in the current cycle. They come from
// registers, so they do not depend on this cycle's inputs.
func (c *Core) Outputs() Outputs {
	return Outputs{
		XReady: c.pause == 0 && c.phase == vectorPhase,
		WReady: c.pause == 0 && c.phase == matrixPhase && !c.spare.valid,
		YData:  c.out.sum,
		YLast:  c.out.last,
		YValid: c.out.valid,
		Err:    c.err,
	}
}

// Step ends the current cycle with a rising clock edge. A stream transfers if
// its valid and its ready are both high, one in in and the other in what
// [Core.Outputs] returned before the call.
func (c *Core) Step(in Inputs) {
	if in.Reset {
		c.reset()
		return
	}
	ports := c.Outputs()
	var row result
	switch {
	case c.pause > 0:
		c.pause--
	case in.XValid && ports.XReady:
		c.takeWord(in.XData, in.XLast)
	case in.WValid && ports.WReady:
		row = c.takeBeat(in.WPos, in.WNeg, in.WLast)
	}
	c.advance(row, in.YReady)
	if c.errIn > 0 {
		c.errIn--
		c.err = c.err || c.errIn == 0
	}
}

func (c *Core) reset() {
	*c = Core{maxCols: c.maxCols, x: c.x}
	c.awaitVector()
}

func (c *Core) awaitVector() {
	c.phase, c.pause, c.x = vectorPhase, 1, c.x[:0]
}

func (c *Core) takeWord(word uint64, last bool) {
	if len(c.x) == c.maxCols {
		c.raiseErr(vectorErrLatency)
	} else {
		c.storeWord(word)
	}
	if !last {
		return
	}
	c.phase, c.pause = matrixPhase, 1
	for len(c.x)%beatCols != 0 {
		c.raiseErr(vectorErrLatency)
		c.storeWord(0)
		c.pause++
	}
}

func (c *Core) storeWord(word uint64) {
	for i := range wordCols {
		c.x = append(c.x, int8(word>>(8*i)))
	}
}

// takeBeat returns the row that the beat ends, if any.
func (c *Core) takeBeat(pos, neg uint64, last bool) result {
	x := c.x[c.col : c.col+beatCols]
	c.sum += maskedSum(x, pos) - maskedSum(x, neg)
	c.col += beatCols

	rowIsWhole := c.col == len(c.x)
	if pos&neg != 0 || last && !rowIsWhole {
		c.raiseErr(matrixErrLatency)
	}
	if !rowIsWhole && !last {
		return result{}
	}
	row := result{sum: c.sum, last: last, valid: true}
	c.col, c.sum = 0, 0
	if last {
		c.awaitVector()
	}
	return row
}

// advance moves the pipeline, which row enters, and the output register.
func (c *Core) advance(row result, yReady bool) {
	if !c.spare.valid {
		c.spare = c.pipe[stages-1]
		copy(c.pipe[1:], c.pipe[:])
		c.pipe[0] = row
	}
	if yReady {
		c.out = result{}
	}
	if c.spare.valid && !c.out.valid {
		c.out, c.spare = c.spare, result{}
	}
}

func (c *Core) raiseErr(latency int) {
	if c.errIn == 0 {
		c.errIn = latency
	}
}

func maskedSum(x []int8, mask uint64) (sum int32) {
	for ; mask != 0; mask &= mask - 1 {
		sum += int32(x[bits.TrailingZeros64(mask)])
	}
	return sum
}

// wholeBeats rounds a number of columns up to a multiple of beatCols.
func wholeBeats(cols int) int {
	return (cols + beatCols - 1) / beatCols * beatCols
}

// appendVector appends x as the hardware takes it: a byte a column, and zeros up to a whole beat.
func appendVector(dst []byte, x []int8) []byte {
	for _, v := range x {
		dst = append(dst, byte(v))
	}
	return append(dst, make([]byte, wholeBeats(len(x))-len(x))...)
}
