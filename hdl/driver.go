package hdl

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// alignment keeps the driver's buffers on cache lines of their own.
const alignment = 64

// A Driver multiplies on a tritcore_axi. Goroutines may share one; their calls take turns.
type Driver struct {
	mu      sync.Mutex
	device  Device
	maxCols int

	// Copies of matrices fill the driver's memory from its start. Each job's
	// vector and result borrow what is still free.
	free, end uint64
	addresses map[*tritfmt.Matrix]uint64

	buffer []byte
	cycles int64
}

// NewDriver checks that the device is a tritcore_axi.
// The driver may use size bytes of the device's memory, from address on: for a
// vector, its result, and a copy of each matrix that is not [Driver.Attach]ed.
func NewDriver(device Device, address, size uint64) (*Driver, error) {
	if address%alignment != 0 || address+size < address {
		return nil, fmt.Errorf("hdl: %d bytes at %#x: the driver's memory must start at a multiple of %d, and not wrap", size, address, alignment)
	}
	id, err := device.ReadRegister(regID)
	if err != nil {
		return nil, err
	}
	if id != deviceID {
		return nil, fmt.Errorf("hdl: the device's ID is %#08x, not tritcore_axi's %#08x", id, deviceID)
	}
	maxCols, err := device.ReadRegister(regMaxCols)
	if err != nil {
		return nil, err
	}
	if err := checkMaxCols(int(maxCols)); err != nil {
		return nil, err
	}
	return &Driver{
		device: device, maxCols: int(maxCols),
		free: address, end: address + size, addresses: map[*tritfmt.Matrix]uint64{},
	}, nil
}

// Attach says that m's bytes already lie at address, outside the driver's own
// memory, so that they are not copied. For a .trit file in the device's memory,
// that is the file's address plus the [tritfmt.Tensor]'s Offset.
func (d *Driver) Attach(m *tritfmt.Matrix, address uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.addresses[m] = address
}

// Mul computes what [tritfmt.Engine.Mul] does, with a job for each vector and
// matrix. The first call with a *Matrix copies it to the device, for good.
//
// If the device fails a job, the error matches a [Failure]. If ctx ends, Mul aborts
// the job and returns without waiting for it. After an error the results mean
// nothing, but the Driver stays usable. Mul panics on a wrong length.
func (d *Driver) Mul(ctx context.Context, x []int8, out ...tritfmt.Product) error {
	return d.mul(ctx, 0, x, out)
}

// MulGroups is [Driver.Mul] with a sum for each groupCols columns of a row, which
// must be a multiple of 64. A row's last group may be shorter. Each result holds
// the sums row after row, as [tritfmt.Grouped.Scales] holds their scales.
//
// The activations of one sum must share a scale. [tritfmt.Grouped.Apply] has one
// for each 32 columns; README.md, in this directory, says how to match it.
func (d *Driver) MulGroups(ctx context.Context, groupCols int, x []int8, out ...tritfmt.Product) error {
	if groupCols < 1 || groupCols%beatCols != 0 {
		return fmt.Errorf("hdl: a group is a multiple of %d columns, not %d", beatCols, groupCols)
	}
	return d.mul(ctx, uint32(min(groupCols, maxMaxCols)/beatCols), x, out)
}

// Cycles returns the sum of the device's cycle counter over this driver's finished jobs.
func (d *Driver) Cycles() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cycles
}

// Stop aborts any job that a failed call or another program has left on the
// device, and waits for its last transfer. Call it before you release the memory.
func (d *Driver) Stop(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stop(ctx)
}

func (d *Driver) stop(ctx context.Context) error {
	// Each time, because a reset would have disabled it.
	if err := d.device.WriteRegister(regIRQEnable, 1); err != nil {
		return err
	}
	if err := d.device.WriteRegister(regControl, controlAbort); err != nil {
		return err
	}
	_, err := d.await(ctx)
	return err
}

func (d *Driver) mul(ctx context.Context, groupBeats uint32, x []int8, out []tritfmt.Product) error {
	for _, p := range out {
		checkProduct(p, out[0].W, groupBeats, len(x))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.stop(ctx); err != nil {
		return err
	}
	for _, p := range out {
		if err := d.mulOne(ctx, p, groupBeats, x); err != nil {
			return fmt.Errorf("hdl: %dx%d matrix: %w", p.W.Rows(), p.W.Cols(), err)
		}
	}
	return nil
}

func checkProduct(p tritfmt.Product, first *tritfmt.Matrix, groupBeats uint32, xLen int) {
	if p.W == nil {
		panic("hdl: a product has no matrix")
	}
	cols := p.W.Cols()
	if cols != first.Cols() || cols == 0 || xLen%cols != 0 {
		panic(fmt.Sprintf("hdl: x has length %d, but the matrices have %d and %d columns", xLen, first.Cols(), cols))
	}
	rowSums := job{cols: uint32(cols), group: groupBeats}.rowSums()
	if want := uint64(xLen/cols) * uint64(p.W.Rows()) * rowSums; uint64(len(p.Y)) != want {
		panic(fmt.Sprintf("hdl: y has length %d, want %d", len(p.Y), want))
	}
}

// mulOne multiplies one matrix by each vector of x.
func (d *Driver) mulOne(ctx context.Context, p tritfmt.Product, groupBeats uint32, x []int8) error {
	if len(p.Y) == 0 {
		return nil
	}
	if p.W.Cols() > d.maxCols || p.W.Rows() > maxRows {
		return fmt.Errorf("%w; it has room for %d rows of %d columns", ErrShape, maxRows, d.maxCols)
	}
	j := job{rows: uint32(p.W.Rows()), cols: uint32(p.W.Cols()), group: groupBeats}
	if err := d.place(&j, p.W); err != nil {
		return err
	}
	y := p.Y
	for vector := range slices.Chunk(x, p.W.Cols()) {
		d.buffer = appendVector(d.buffer[:0], vector)
		if err := d.device.WriteMemory(d.buffer, j.xAddr); err != nil {
			return err
		}
		if err := d.run(ctx, j); err != nil {
			return err
		}
		sums := slices.Grow(d.buffer[:0], int(j.ySize()))[:j.ySize()]
		if err := d.device.ReadMemory(sums, j.yAddr); err != nil {
			return err
		}
		for i := range len(sums) / sumBytes {
			y[i] = int32(binary.LittleEndian.Uint32(sums[i*sumBytes:]))
		}
		d.buffer, y = sums, y[len(sums)/sumBytes:]
	}
	return nil
}

// place gives a job its addresses, and copies the matrix if the device lacks it.
func (d *Driver) place(j *job, m *tritfmt.Matrix) error {
	var known bool
	var copySize uint64
	if j.wAddr, known = d.addresses[m]; !known {
		j.wAddr, copySize = d.free, (j.wSize()+alignment-1)/alignment*alignment
	}
	if need := copySize + j.xSize() + j.ySize(); !fits(d.free, need, d.end) {
		return fmt.Errorf("needs %d bytes of the device's memory, but %d are left", need, d.end-d.free)
	}
	if !known {
		if err := mmap.Guard(func() error { return d.device.WriteMemory(m.Bytes(), j.wAddr) }); err != nil {
			return err
		}
		d.addresses[m] = j.wAddr
		d.free += copySize
	}
	j.xAddr, j.yAddr = d.free, d.free+j.xSize()
	return nil
}

// run takes an idle device through one job.
func (d *Driver) run(ctx context.Context, j job) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for i, value := range j.registers() {
		if err := d.device.WriteRegister(regRows+4*uint32(i), value); err != nil {
			return err
		}
	}
	if err := d.device.WriteRegister(regControl, controlStart); err != nil {
		return err
	}
	status, err := d.await(ctx)
	if err != nil {
		return errors.Join(err, d.device.WriteRegister(regControl, controlAbort))
	}
	if status&statusDone == 0 {
		return errors.New("the device lost the job; was it reset?")
	}
	cycles, err := d.device.ReadRegister(regCycles)
	if err != nil {
		return err
	}
	d.cycles += int64(cycles)
	if failure := Failure(status >> outcomeShift & outcomeMask); failure != 0 {
		return failure
	}
	return nil
}

// await returns the status once the device is idle, and lowers the interrupt.
func (d *Driver) await(ctx context.Context) (status uint32, err error) {
	for {
		if status, err = d.device.ReadRegister(regStatus); err != nil {
			return 0, err
		}
		if status&statusBusy == 0 {
			return status, d.device.WriteRegister(regControl, controlClear)
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if err := d.device.WaitInterrupt(ctx); err != nil {
			return 0, err
		}
	}
}
