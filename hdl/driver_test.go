package hdl_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// A maker returns a device with defaultCols, and so many bytes of memory at address 0.
type maker func(t *testing.T, size uint64) hdl.Device

func newModel(_ *testing.T, size uint64) hdl.Device {
	return testkit.Must(hdl.NewAccelerator(defaultCols, make([]byte, size)))
}

const megabyte = 1 << 20

// drive returns a driver that has all of a new device's memory.
func (newDevice maker) drive(t *testing.T, size uint64) *hdl.Driver {
	return testkit.Must(hdl.NewDriver(newDevice(t, size), 0, size))
}

func randomTrits(rng *rand.Rand, n int) []int8 {
	trits := make([]int8, n)
	for i := range trits {
		trits[i] = int8(rng.IntN(3) - 1)
	}
	return trits
}

func randomVector(rng *rand.Rand, n int) []int8 {
	x := make([]int8, n)
	for i := range x {
		x[i] = int8(rng.Uint32())
	}
	return x
}

func randomProduct(t *testing.T, rows, cols int) product {
	rng := rand.New(rand.NewPCG(uint64(rows), uint64(cols)))
	p := product{fmt.Sprintf("%dx%d", rows, cols), pack(t, randomTrits(rng, rows*cols), rows, cols), randomVector(rng, cols), make([]int32, rows)}
	p.m.MatVec(p.y, p.x)
	return p
}

// on has a driver compute the product, and compares that with the CPU's.
func (p product) on(ctx context.Context, d *hdl.Driver) error {
	y := make([]int32, len(p.y))
	if err := d.Mul(ctx, p.x, tritfmt.Product{W: p.m, Y: y}); err != nil {
		return err
	}
	if !slices.Equal(y, p.y) {
		return fmt.Errorf("%s: the sums differ from the CPU's", p.name)
	}
	return nil
}

func TestDriverOnTheModel(t *testing.T) { testDriver(t, newModel) }

// testDriver holds what the driver must do alike on the model and on the RTL.
func testDriver(t *testing.T, newDevice maker) {
	for name, test := range map[string]func(*testing.T, maker){
		"files in place":  testFilesInPlace,
		"batches":         testBatches,
		"groups":          testGroups,
		"failures":        testFailures,
		"goroutines":      testGoroutines,
		"blocks of scale": testBlockScales,
	} {
		t.Run(name, func(t *testing.T) { test(t, newDevice) })
	}
}

// The driver's own memory is too small for a copy of the larger matrices.
func testFilesInPlace(t *testing.T, newDevice maker) {
	const fileAddress = 3 * 4096
	for _, path := range fixtures() {
		image := testkit.Must(os.ReadFile(path))
		device := newDevice(t, megabyte)
		testkit.Check(t, device.WriteMemory(image, fileAddress))
		d := testkit.Must(hdl.NewDriver(device, 0, fileAddress))
		tensors := testkit.Must(tritfmt.Parse(image)).Tensors()
		for _, p := range products(t, path) {
			i := slices.IndexFunc(tensors, func(tensor tritfmt.Tensor) bool { return tensor.Name == p.name })
			d.Attach(p.m, fileAddress+uint64(tensors[i].Offset))
			if err := p.on(t.Context(), d); err != nil && (p.m.Cols() <= defaultCols || !errors.Is(err, hdl.ErrShape)) {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func testBatches(t *testing.T, newDevice maker) {
	const cols, vectors = 200, 3
	rng := rand.New(rand.NewPCG(3, 4))
	engine := testkit.Must(tritfmt.NewEngine(tritfmt.Options{Workers: 1}))
	defer engine.Close()
	var got, want []tritfmt.Product
	for _, rows := range []int{5, 0, 131} {
		m := pack(t, randomTrits(rng, rows*cols), rows, cols)
		got = append(got, tritfmt.Product{W: m, Y: make([]int32, vectors*rows)})
		want = append(want, tritfmt.Product{W: m, Y: make([]int32, vectors*rows)})
	}
	// This has room for one copy of each matrix, but not for two.
	d := newDevice.drive(t, 12<<10)
	for range 2 {
		x := randomVector(rng, vectors*cols)
		engine.Mul(x, want...)
		testkit.Check(t, d.Mul(t.Context(), x, got...))
		for i := range got {
			if !slices.Equal(got[i].Y, want[i].Y) {
				t.Errorf("product %d is %v, want %v", i, got[i].Y, want[i].Y)
			}
		}
	}
}

func testGroups(t *testing.T, newDevice maker) {
	rng := rand.New(rand.NewPCG(5, 6))
	d := newDevice.drive(t, megabyte)
	for _, cols := range []int{1, 64, 200, 384, defaultCols} {
		const rows = 7
		trits, x := randomTrits(rng, rows*cols), randomVector(rng, cols)
		m := pack(t, trits, rows, cols)
		for _, groupCols := range []int{64, 128, 192, defaultCols - 64, defaultCols, defaultCols + 64, 1 << 30} {
			var want []int32
			for i, trit := range trits {
				if i%cols%groupCols == 0 {
					want = append(want, 0)
				}
				want[len(want)-1] += int32(trit) * int32(x[i%cols])
			}
			got := make([]int32, len(want))
			testkit.Check(t, d.MulGroups(t.Context(), groupCols, x, tritfmt.Product{W: m, Y: got}))
			if !slices.Equal(got, want) {
				t.Errorf("%d columns in groups of %d: got %v, want %v", cols, groupCols, got, want)
			}
		}
	}
}

func testFailures(t *testing.T, newDevice maker) {
	const outside = megabyte / 2 // of the driver's memory
	device := newDevice(t, megabyte)
	d := testkit.Must(hdl.NewDriver(device, 0, outside))
	p, good := randomProduct(t, 50, 100), randomProduct(t, 3, 70)
	withBits := func(offsets ...int) []byte {
		b := bytes.Clone(p.m.Bytes())
		for _, offset := range offsets {
			b[len(b)-16+offset] |= 0x10
		}
		return b
	}
	for _, c := range []struct {
		address uint64
		bytes   []byte
		want    hdl.Failure
	}{
		{outside + 8, nil, hdl.ErrAddress},
		{1<<32 - 16, nil, hdl.ErrAddress},
		{1<<32 + outside, nil, hdl.ErrAddress},
		{0, nil, hdl.ErrOverlap},
		{megabyte - 1024, nil, hdl.ErrRead},
		{outside, withBits(0, 8), hdl.ErrPlanes},
		{outside, withBits(4), hdl.ErrPlanes}, // column 100
	} {
		if c.bytes != nil {
			testkit.Check(t, device.WriteMemory(c.bytes, c.address))
		}
		d.Attach(p.m, c.address)
		if err := p.on(t.Context(), d); !errors.Is(err, c.want) {
			t.Errorf("at %#x: got %v, want %v", c.address, err, c.want)
		}
		testkit.Check(t, good.on(t.Context(), d))
	}
	if err := randomProduct(t, 1, defaultCols+1).on(t.Context(), d); !errors.Is(err, hdl.ErrShape) {
		t.Errorf("too wide: got %v", err)
	}
	testkit.WantError(t, randomProduct(t, 300, defaultCols).on(t.Context(), d), "300x8192", "are left")

	// Here the vector is the last thing that the memory holds.
	d = testkit.Must(hdl.NewDriver(device, megabyte-128, 4096))
	testkit.Check(t, device.WriteMemory(p.m.Bytes(), 0))
	d.Attach(p.m, 0)
	if err := p.on(t.Context(), d); !errors.Is(err, hdl.ErrWrite) {
		t.Errorf("with no memory for the result: got %v", err)
	}
}

func testGoroutines(t *testing.T, newDevice maker) {
	d := newDevice.drive(t, megabyte)
	var wg sync.WaitGroup
	for i := range 4 {
		p := randomProduct(t, 10+i, 100+i)
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 20 {
				if err := p.on(t.Context(), d); err != nil {
					t.Error(err)
				}
			}
		}()
	}
	wg.Wait()
}

// A stuckDevice is busy with each job until it has been aborted and then waited for.
type stuckDevice struct {
	hdl.Device
	stuck, busy, aborted bool
	whileBusy            func()
}

func (s *stuckDevice) WriteRegister(offset, value uint32) error {
	if offset == regControl {
		s.busy = s.busy || s.stuck && value&start != 0
		s.aborted = s.aborted || s.busy && value&abort != 0
	}
	return s.Device.WriteRegister(offset, value)
}

func (s *stuckDevice) ReadRegister(offset uint32) (uint32, error) {
	if offset == regStatus && s.busy {
		return busy, nil
	}
	return s.Device.ReadRegister(offset)
}

func (s *stuckDevice) WriteMemory(p []byte, address uint64) error {
	if s.busy {
		return errors.New("memory was written under a running job")
	}
	return s.Device.WriteMemory(p, address)
}

func (s *stuckDevice) WaitInterrupt(context.Context) error {
	s.whileBusy()
	s.busy = !s.aborted
	return nil
}

func TestDriverGivesUpWithItsContext(t *testing.T) {
	p := randomProduct(t, 3, 70)
	for _, stopFirst := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		device := &stuckDevice{Device: newModel(t, megabyte), stuck: true, whileBusy: cancel}
		d := testkit.Must(hdl.NewDriver(device, 0, megabyte))
		if err := p.on(ctx, d); !errors.Is(err, context.Canceled) || !device.aborted {
			t.Fatalf("got %v; aborted: %v", err, device.aborted)
		}
		if device.stuck = false; stopFirst {
			if err := d.Stop(t.Context()); err != nil || device.busy {
				t.Errorf("Stop: %v; still busy: %v", err, device.busy)
			}
		}
		testkit.Check(t, p.on(t.Context(), d))
	}
}

// A zeroedDevice reads one register as zero.
type zeroedDevice struct {
	hdl.Device
	offset uint32
}

func (z zeroedDevice) ReadRegister(offset uint32) (uint32, error) {
	if offset == z.offset {
		return 0, nil
	}
	return z.Device.ReadRegister(offset)
}

func TestDriverRefusals(t *testing.T) {
	model, p := newModel(t, megabyte), randomProduct(t, 3, 70)
	_, err := hdl.NewDriver(zeroedDevice{model, regID}, 0, megabyte)
	testkit.WantError(t, err, "ID is 0x00000000")
	_, err = hdl.NewDriver(model, 16, 4096)
	testkit.WantError(t, err, "multiple of 64")
	testkit.WantError(t, p.on(t.Context(), testkit.Must(hdl.NewDriver(zeroedDevice{model, regStatus}, 0, megabyte))), "lost the job")

	d := testkit.Must(hdl.NewDriver(model, 0, megabyte))
	for _, groupCols := range []int{-64, 0, 32} {
		testkit.WantError(t, d.MulGroups(t.Context(), groupCols, p.x), "multiple of 64")
	}
	for want, bad := range map[string]product{
		"x has length 69": {m: p.m, x: p.x[1:], y: p.y},
		"y has length 2":  {m: p.m, x: p.x, y: p.y[1:]},
		"no matrix":       {},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("panic %q, want %q", got, want)
				}
			}()
			_ = bad.on(t.Context(), d)
		}()
	}
}
