package hdl

import (
	"context"
	"fmt"
)

// A Device is one tritcore_axi and the memory that its master reaches.
// A [Driver] makes one call at a time.
type Device interface {
	// ReadRegister and WriteRegister access the 32 bits at a byte offset of the
	// register map, in the order of the calls.
	ReadRegister(offset uint32) (uint32, error)
	WriteRegister(offset, value uint32) error

	// ReadMemory and WriteMemory copy all of p, at an address as the master sees
	// it. They do whatever caches need for each side to see the other's writes.
	ReadMemory(p []byte, address uint64) error
	WriteMemory(p []byte, address uint64) error

	// WaitInterrupt returns when irq is high or ctx ends. It may return sooner,
	// so a Device without an interrupt can return at once, and is then polled.
	WaitInterrupt(ctx context.Context) error
}

// The registers' offsets. An address is two registers, low half first.
const (
	regID        = 0x00
	regMaxCols   = 0x04
	regBuild     = 0x08
	regControl   = 0x0c
	regStatus    = 0x10
	regIRQEnable = 0x14
	regCycles    = 0x18
	regRows      = 0x1c
	regCols      = 0x20
	regGroup     = 0x24
	regXAddr     = 0x28
	regWAddr     = 0x30
	regYAddr     = 0x38
	registersEnd = 0x40
)

// The registers' contents.
const (
	deviceID = 0x54524931 // "TRI1"

	controlStart = 1 << 0
	controlAbort = 1 << 1
	controlClear = 1 << 2

	statusBusy   = 1 << 0
	statusDone   = 1 << 1
	outcomeShift = 4
	outcomeMask  = 7

	maxRows  = 1<<24 - 1
	sumBytes = 4
)

// A Failure is why a job did not succeed: the OUTCOME field of the status register.
type Failure int

// The failures. After the first three, the job has not touched memory.
const (
	ErrShape   Failure = iota + 1 // no rows or columns, or too many
	ErrAddress                    // an address is not a multiple of 16, or its data passes the address space
	ErrOverlap                    // the result would overwrite the matrix
	ErrRead                       // the bus answered a read with an error
	ErrWrite                      // the bus answered a write with an error
	ErrPlanes                     // the matrix has a weight in both planes, or in a row's padding
	ErrAborted                    // software ended the job
)

func (f Failure) Error() string {
	switch f {
	case ErrShape:
		return "the accelerator cannot take this shape"
	case ErrAddress:
		return "an address is misaligned or beyond the accelerator's reach"
	case ErrOverlap:
		return "the result overlaps the matrix"
	case ErrRead:
		return "bus error on a read"
	case ErrWrite:
		return "bus error on a write"
	case ErrPlanes:
		return "invalid planes"
	case ErrAborted:
		return "the job was aborted"
	}
	return fmt.Sprintf("unknown failure %d", int(f))
}

// A job is the registers from regRows on: one matrix times one vector.
type job struct {
	rows, cols, group   uint32
	xAddr, wAddr, yAddr uint64
}

// jobRegisters counts a job's registers.
const jobRegisters = (registersEnd - regRows) / 4

func (j job) registers() [jobRegisters]uint32 {
	return [...]uint32{
		j.rows, j.cols, j.group,
		uint32(j.xAddr), uint32(j.xAddr >> 32),
		uint32(j.wAddr), uint32(j.wAddr >> 32),
		uint32(j.yAddr), uint32(j.yAddr >> 32),
	}
}

func (j job) rowBeats() uint64 { return (uint64(j.cols) + beatCols - 1) / beatCols }

// groupBeats is the length of each of a row's groups but the last, which may be shorter.
func (j job) groupBeats() uint64 {
	if j.group == 0 {
		return j.rowBeats()
	}
	return uint64(j.group)
}

func (j job) rowSums() uint64 { return (j.rowBeats() + j.groupBeats() - 1) / j.groupBeats() }

// The bytes that the vector, the matrix and the result take.
func (j job) xSize() uint64 { return j.rowBeats() * beatCols }
func (j job) wSize() uint64 { return uint64(j.rows) * j.rowBeats() * beatBytes }
func (j job) ySize() uint64 { return uint64(j.rows) * j.rowSums() * sumBytes }
