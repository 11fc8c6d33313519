package hdl

import (
	"context"
	"encoding/binary"
	"fmt"
)

// The parameters of the tritcore_axi that an Accelerator models: the defaults.
const (
	modelAddressBits = 32
	modelBurst       = 16
)

// An Accelerator models tritcore_axi with a memory at address 0, as a [Device].
// Its registers and sums are those of the RTL bit for bit, but it has no clock:
//
//   - A job is done when the write that starts it returns.
//   - CYCLES is what [Run] would count. The RTL adds its planning and the bus's delays.
//   - A job that fails writes nothing. The RTL may have written its first sums.
//
// An access beyond the memory is a bus error. Goroutines must not share an
// Accelerator without a lock.
type Accelerator struct {
	memory    []byte
	registers [registersEnd / 4]uint32
}

// NewAccelerator returns an accelerator as a reset leaves it, which works in
// memory. maxCols is as for [NewCore].
func NewAccelerator(maxCols int, memory []byte) (*Accelerator, error) {
	if err := checkMaxCols(maxCols); err != nil {
		return nil, err
	}
	a := &Accelerator{memory: memory}
	*a.register(regID) = deviceID
	*a.register(regMaxCols) = uint32(wholeBeats(maxCols))
	*a.register(regBuild) = modelBurst<<16 | modelAddressBits
	return a, nil
}

func (a *Accelerator) register(offset uint32) *uint32 { return &a.registers[offset/4] }

func checkOffset(offset uint32) error {
	if offset%4 != 0 || offset >= registersEnd {
		return fmt.Errorf("hdl: no register at offset %#x", offset)
	}
	return nil
}

// ReadRegister implements [Device].
func (a *Accelerator) ReadRegister(offset uint32) (uint32, error) {
	if err := checkOffset(offset); err != nil {
		return 0, err
	}
	return *a.register(offset), nil
}

// WriteRegister implements [Device].
func (a *Accelerator) WriteRegister(offset, value uint32) error {
	if err := checkOffset(offset); err != nil {
		return err
	}
	switch {
	case offset >= regRows:
		*a.register(offset) = value
	case offset == regIRQEnable:
		*a.register(offset) = value & 1
	case offset == regControl && value&controlStart != 0:
		*a.register(regCycles) = 0
		*a.register(regStatus) = uint32(a.run(a.job()))<<outcomeShift | statusDone
	case offset == regControl && value&controlClear != 0:
		*a.register(regStatus) &^= statusDone
	}
	return nil
}

// ReadMemory implements [Device].
func (a *Accelerator) ReadMemory(p []byte, address uint64) error {
	region, err := a.region(address, uint64(len(p)))
	copy(p, region)
	return err
}

// WriteMemory implements [Device].
func (a *Accelerator) WriteMemory(p []byte, address uint64) error {
	region, err := a.region(address, uint64(len(p)))
	copy(region, p)
	return err
}

// WaitInterrupt implements [Device]. No job is ever under way, so it returns at once.
func (a *Accelerator) WaitInterrupt(ctx context.Context) error { return ctx.Err() }

func (a *Accelerator) region(address, size uint64) ([]byte, error) {
	if !fits(address, size, uint64(len(a.memory))) {
		return nil, fmt.Errorf("hdl: %d bytes at %#x pass the end of the memory, %#x", size, address, len(a.memory))
	}
	return a.memory[address : address+size], nil
}

// fits reports whether size bytes from address end at or before limit.
func fits(address, size, limit uint64) bool { return address <= limit && size <= limit-address }

func (a *Accelerator) job() job {
	address := func(offset uint32) uint64 { return uint64(*a.register(offset + 4))<<32 | uint64(*a.register(offset)) }
	return job{
		rows: *a.register(regRows), cols: *a.register(regCols), group: *a.register(regGroup),
		xAddr: address(regXAddr), wAddr: address(regWAddr), yAddr: address(regYAddr),
	}
}

// plan is tritcore_axi_plan's verdict. Like run, it returns 0 for success.
func (a *Accelerator) plan(j job) Failure {
	usable := func(address, size uint64) bool {
		return address%beatBytes == 0 && fits(address, size, 1<<modelAddressBits)
	}
	switch {
	case j.rows == 0 || j.rows > maxRows || j.cols == 0 || j.cols > *a.register(regMaxCols):
		return ErrShape
	case !usable(j.xAddr, j.xSize()) || !usable(j.wAddr, j.wSize()) || !usable(j.yAddr, j.ySize()):
		return ErrAddress
	case j.yAddr < j.wAddr+j.wSize() && j.wAddr < j.yAddr+j.ySize():
		return ErrOverlap
	}
	return 0
}

func (a *Accelerator) run(j job) Failure {
	if refusal := a.plan(j); refusal != 0 {
		return refusal
	}
	vector, xErr := a.region(j.xAddr, j.xSize())
	matrix, wErr := a.region(j.wAddr, j.wSize())
	if xErr != nil || wErr != nil {
		return ErrRead
	}
	sums, valid := j.multiply(matrix, vector)
	if !valid {
		return ErrPlanes
	}
	if a.WriteMemory(sums, j.yAddr) != nil {
		return ErrWrite
	}
	const wordsPerBeat, latency = beatCols / wordCols, stages + 2
	*a.register(regCycles) = uint32((uint64(j.rows)+wordsPerBeat)*j.rowBeats() + latency)
	return 0
}

// multiply returns the result's bytes, unless the planes are invalid.
func (j job) multiply(matrix, vector []byte) (sums []byte, valid bool) {
	x := make([]int8, len(vector))
	for i, b := range vector {
		x[i] = int8(b)
	}
	padding := ^uint64(1) << ((j.cols - 1) % beatCols)
	for range j.rows {
		var sum int32
		for beat := range j.rowBeats() {
			pos, neg := binary.LittleEndian.Uint64(matrix), binary.LittleEndian.Uint64(matrix[8:])
			matrix = matrix[beatBytes:]
			endsRow := beat+1 == j.rowBeats()
			if pos&neg != 0 || endsRow && (pos|neg)&padding != 0 {
				return nil, false
			}
			sum += maskedSum(x[beat*beatCols:], pos) - maskedSum(x[beat*beatCols:], neg)
			if endsRow || (beat+1)%j.groupBeats() == 0 {
				sums, sum = binary.LittleEndian.AppendUint32(sums, uint32(sum)), 0
			}
		}
	}
	return sums, true
}
