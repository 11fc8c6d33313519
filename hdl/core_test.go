package hdl_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/hdl"
)

const (
	defaultCols = 8192
	widestCols  = 1<<24 - 64
)

func TestModelKeepsTheProtocol(t *testing.T) {
	for _, maxCols := range []int{1, 64, 100, 320, defaultCols} {
		t.Run(fmt.Sprint(maxCols), func(t *testing.T) {
			d := newPlayer(t, maxCols)
			d.tour()
			d.sweep()
			d.soak(20_000)
			d.audit()
		})
	}
}

func TestEachFlawRaisesErrAndTheNextJobIsExact(t *testing.T) {
	for _, f := range flaws() {
		t.Run(f.name, func(t *testing.T) {
			d := newPlayer(t, 256)
			j := d.randomJob(3, 2)
			if d.run(pace{}, j); d.core.Outputs().Err {
				t.Fatal("err is high after a valid job")
			}
			f.spoil(d, &j)
			d.run(pace{}, j)
			got := d.run(pace{}, extremeJob(allMinus128, 4))
			if want := []int32{256 * 128, -256 * 128}; !slices.Equal(got, want) {
				t.Errorf("the next job gave %v, want %v", got, want)
			}
			if !d.core.Outputs().Err {
				t.Error("err is low")
			}
			if d.reset(); d.core.Outputs() != (hdl.Outputs{}) {
				t.Errorf("after a reset: %+v", d.core.Outputs())
			}
		})
	}
}

func TestOneBeatACycle(t *testing.T) {
	const rows, latency = 30, 11
	for _, rowBeats := range []int{1, 2, 3, 128} {
		d := newPlayer(t, defaultCols)
		d.run(pace{}, d.randomJob(rows, rowBeats), d.randomJob(rows, rowBeats))

		first := slices.IndexFunc(d.trace, cycle.tookBeat)
		period := 8*rowBeats + rows*rowBeats + 2
		for _, start := range []int{first, first + period} {
			for i := range rows * rowBeats {
				if !d.trace[start+i].tookBeat() {
					t.Fatalf("rows of %d beats: beat %d is late", rowBeats, i)
				}
				if endsRow := (i+1)%rowBeats == 0; d.trace[start+i+latency].gaveSum() != endsRow {
					t.Fatalf("rows of %d beats: m_y is wrong %d cycles after beat %d", rowBeats, latency, i)
				}
			}
		}
	}
}

func TestNewCoreRange(t *testing.T) {
	for maxCols, ok := range map[int]bool{-1: false, 0: false, 1: true, widestCols: true, widestCols + 1: false} {
		if _, err := hdl.NewCore(maxCols); (err == nil) != ok {
			t.Errorf("NewCore(%d): error %v", maxCols, err)
		}
	}
}

// FuzzPorts wiggles the inputs with no regard for AXI4-Stream's rules.
func FuzzPorts(f *testing.F) {
	f.Add(slices.Repeat([]byte{0x15, 0x15, 0x17, 0x05, 0x14, 0x1d, 0x04}, 40))
	f.Add(slices.Repeat([]byte{0x03, 0x0c, 0x0c, 0x01, 0x44, 0xff}, 40))
	f.Fuzz(func(t *testing.T, controls []byte) {
		d := newPlayer(t, 128)
		for _, c := range controls {
			in := d.noise()
			in.XValid, in.XLast, in.WValid, in.WLast = c&1 != 0, c&2 != 0, c&4 != 0, c&8 != 0
			in.YReady, in.Reset = c&16 != 0, c == 0xff
			if c&64 == 0 {
				in.WNeg &^= in.WPos
			}
			d.step(in)
		}
		for range 20 {
			d.step(hdl.Inputs{YReady: true})
		}
		d.audit()
	})
}
