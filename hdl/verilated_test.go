package hdl_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The register map, from README.md.
const (
	regID        = 0x00
	regControl   = 0x0c
	regStatus    = 0x10
	regIRQEnable = 0x14
	regCycles    = 0x18
	regRows      = 0x1c
	registersEnd = 0x40

	start, abort = 1, 2 // of CONTROL
	busy         = 1    // of STATUS
)

func TestVerilatedAXI(t *testing.T) {
	need(t, "verilator", "make", "g++")
	t.Parallel()
	program := newWrapper(t, defaultCols, 1).buildBoard()
	newBoard := maker(func(t *testing.T, size uint64) hdl.Device { return powerOn(t, program, size) })

	t.Run("driver", func(t *testing.T) { testDriver(t, newBoard) })
	t.Run("equals the model", func(t *testing.T) { testAgainstTheModel(t, newBoard) })
	t.Run("demo", func(t *testing.T) { testGeneration(t, newBoard, demo.Model, 32) })
	t.Run("stories", func(t *testing.T) {
		checkpoint := os.Getenv("TRIT_STORIES")
		if checkpoint == "" {
			t.Skip("set TRIT_STORIES to the folder of a trained checkpoint")
		}
		testGeneration(t, newBoard, testkit.Must(os.ReadFile(convert(t, checkpoint))), 200)
	})
	t.Run("rate", func(t *testing.T) { testRate(t, newBoard) })
	t.Run("memory with one port", func(t *testing.T) {
		b := powerOn(t, program, megabyte)
		testkit.Check(t, b.send(configure, 3, 1))
		// The memory prefers reads, so the sums pile up until the reader pauses.
		testkit.Check(t, randomProduct(t, 5000, 64).on(t.Context(), testkit.Must(hdl.NewDriver(b, 0, megabyte))))
	})
}

// testRate runs 2B4T's shapes from a memory with 40 cycles of latency.
func testRate(t *testing.T, newBoard maker) {
	for _, c := range []struct{ rows, cols, groupCols int }{
		{640, 2560, 2560}, {2560, 2560, 2560}, {6912, 2560, 2560}, {2560, 6912, 6912},
		{640, 2560, 128}, {640, 2560, 64},
	} {
		d := newBoard.drive(t, 8*megabyte)
		m := pack(t, make([]int8, c.rows*c.cols), c.rows, c.cols) // the weights do not change the timing
		out := tritfmt.Product{W: m, Y: make([]int32, c.rows*c.cols/c.groupCols)}
		testkit.Check(t, d.MulGroups(t.Context(), c.groupCols, make([]int8, c.cols), out))
		rate := float64(c.rows*c.cols/64) / float64(d.Cycles())
		t.Logf("%dx%d in groups of %d: %d cycles, %.1f%% of a beat a cycle", c.rows, c.cols, c.groupCols, d.Cycles(), 100*rate)
		if rate < 0.95 || rate > 1 {
			t.Error("want 95% to 100%")
		}
	}
}

// testAgainstTheModel gives both the same random jobs, many of them impossible,
// and compares every register and all the memory.
func testAgainstTheModel(t *testing.T, newBoard maker) {
	const size = 32 << 10
	rng := rand.New(rand.NewPCG(9, 10))
	rtl, model := newBoard(t, size), newModel(t, size)
	write := func(offset, value uint32) {
		testkit.Check(t, rtl.WriteRegister(offset, value))
		testkit.Check(t, model.WriteRegister(offset, value))
	}
	outcomes := map[hdl.Failure]int{}
	for range 1500 {
		job, memory := randomRegisters(t, rng, size)
		for i, value := range job {
			write(regRows+4*uint32(i), value)
		}
		testkit.Check(t, rtl.WriteMemory(memory, 0))
		testkit.Check(t, model.WriteMemory(memory, 0))
		write(regIRQEnable, 1)
		write(regControl, start|rng.Uint32())
		testkit.Check(t, rtl.WaitInterrupt(t.Context()))
		write(4*rng.Uint32N(registersEnd/4), rng.Uint32()&^start)

		for offset := uint32(0); offset < registersEnd; offset += 4 {
			got, want := testkit.Must(rtl.ReadRegister(offset)), testkit.Must(model.ReadRegister(offset))
			if got < want || got > want && offset != regCycles {
				t.Fatalf("job %#x: register %#x is %#x in the RTL and %#x in the model", job, offset, got, want)
			}
		}
		outcome := hdl.Failure(testkit.Must(model.ReadRegister(regStatus)) >> 4)
		outcomes[outcome]++
		got, want := make([]byte, size), make([]byte, size)
		testkit.Check(t, rtl.ReadMemory(got, 0))
		testkit.Check(t, model.ReadMemory(want, 0))
		if outcome <= hdl.ErrOverlap && !bytes.Equal(got, want) {
			t.Fatalf("job %#x: the memories differ", job)
		}
	}
	for outcome := range hdl.ErrAborted {
		if outcomes[outcome] < 10 {
			t.Errorf("only %d jobs had outcome %d", outcomes[outcome], outcome)
		}
	}
}

// randomRegisters returns a job and its memory. At most one thing can go wrong
// on the bus, because which of two failures comes first is a matter of timing.
func randomRegisters(t *testing.T, rng *rand.Rand, size int) (job []uint32, memory []byte) {
	rows, cols := 1+rng.IntN(40), 1+rng.IntN(600)
	beats := pack(t, randomTrits(rng, rows*cols), rows, cols).Bytes()
	within := func(room int) uint32 { return uint32(rng.IntN(size-room)) &^ 15 }
	const group, x, w, y = 2, 3, 5, 7 // places in job
	job = []uint32{uint32(rows), uint32(cols), rng.Uint32N(12), within(640), 0, within(len(beats)), 0, within(len(beats)), 0}

	memory = make([]byte, size)
	for i, v := range randomVector(rng, 640) {
		memory[int(job[x])+i] = byte(v)
	}
	copy(memory[job[w]:], beats)

	switch rng.IntN(10) {
	case 0:
		memory[int(job[w])+rng.IntN(len(beats))] ^= 1 << rng.IntN(8)
	case 1:
		job[x] = uint32(size) - 16*rng.Uint32N(50)
	case 2:
		job[y] = uint32(size) - 16*rng.Uint32N(50)
	case 3:
		job[[]int{x, y}[rng.IntN(2)]] = -(16 * rng.Uint32N(50))
	case 4:
		job[rng.IntN(len(job))] |= 1 << (24 + rng.IntN(8))
	case 5:
		job[rng.IntN(group)] = 0
	case 6:
		job[group] |= 1 << rng.IntN(32)
	}
	return job, memory
}
