package hdl_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// check audits the player's trace and holds the simulator to it.
func (s simulator) check(t *testing.T, d *player) {
	t.Helper()
	d.audit()
	if err := s.replay(d.trace); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d cycles, %d beats, %d sums, %d resets", len(d.trace), count(d.trace, cycle.tookBeat),
		count(d.trace, cycle.gaveSum), count(d.trace, func(c cycle) bool { return c.in.Reset }))
}

func TestVerilator(t *testing.T) {
	need(t, "verilator", "make", "g++")
	t.Parallel()
	master := convert(t, "../testdata/models/master")
	for addSub, beats := range []int{1_000_000, 200_000} {
		t.Run(fmt.Sprint("ADD_SUB_", addSub), func(t *testing.T) {
			t.Parallel()
			sim := newDesign(t, defaultCols, addSub).verilator()
			t.Run("traffic", func(t *testing.T) {
				d := newPlayer(t, defaultCols)
				d.tour()
				d.sweep()
				d.soak(beats)
				sim.check(t, d)
			})
			t.Run("files", func(t *testing.T) {
				d := newPlayer(t, defaultCols)
				for _, path := range append(fixtures(), master) {
					for _, p := range products(t, path) {
						if y := d.run(d.randomPace(), p.job()); !slices.Equal(y, p.y) {
							t.Errorf("%s: %s: the model gives %v, the kernel %v", path, p.name, y, p.y)
						}
					}
				}
				sim.check(t, d)
			})
		})
	}
}

// convert converts a checkpoint with tritc.
func convert(t *testing.T, checkpoint string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.trit")
	tritc(t, "convert", "--bundle", "--input", checkpoint, "--output", path)
	return path
}

func tritc(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"run", "../cmd/tritc"}, args...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("tritc %s: %v\n%s", args[0], err, out)
	}
}

// job sends the matrix's bytes as they lie in the mapping.
func (p product) job() job {
	j := job{words: make([]uint64, (len(p.x)+63)/64*8)}
	for i, x := range p.x {
		j.words[i/8] |= uint64(uint8(x)) << (i % 8 * 8)
	}
	for b := range slices.Chunk(p.m.Bytes(), 16) {
		j.beats = append(j.beats, beat{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])})
	}
	return j
}

// otherSizes covers one beat, part of a beat, a count that is no power of two,
// and more than the default.
func otherSizes() []int { return []int{64, 100, 320, 16384} }

func TestIcarus(t *testing.T) {
	need(t, "iverilog", "vvp")
	t.Parallel()
	for i, maxCols := range append([]int{defaultCols}, otherSizes()...) {
		t.Run(fmt.Sprint(maxCols), func(t *testing.T) {
			t.Parallel()
			rtl := newDesign(t, maxCols, i%2)
			d := newPlayer(t, maxCols)
			d.tour()
			d.soak(1000)
			rtl.icarus(append([]string{"-DIDLE_X"}, rtl.bench()...)...).check(t, d)
		})
	}
}

func TestFaultsAreCaught(t *testing.T) {
	need(t, "iverilog", "vvp")
	t.Parallel()
	const maxCols = 320 // TestIcarus shows that this size passes without a fault
	d := newPlayer(t, maxCols)
	d.tour()
	for _, f := range []fault{
		{"planes swapped", "tritcore_matrix.sv", "{neg, pos}  <=", "{pos, neg} <="},
		{"dead lane", "tritcore_dot.sv", "pos[i] == neg[i]", "pos[i] == neg[i] || i == 41"},
		{"lost carry", "tritcore_dot.sv", "{14'd0, root_carry}", "15'd0"},
		{"narrow accumulator", "tritcore_engine.sv", "128 + 1) + 1", "128 + 1)"},
		{"memory ignores a stall", "tritcore_vector.sv", "if (read) ", ""},
		{"spare slot unused", "tritcore_skid.sv", ": spare_q;", ": in_data;"},
		{"stale padding", "tritcore_vector.sv", "pad_q ? 64'd0 : s_x_tdata", "s_x_tdata"},
		{"both planes unchecked", "tritcore_matrix.sv", " || |any_clash_q", ""},
		{"short row unchecked", "tritcore_matrix.sv", "cut_short_q[2] || ", ""},
		{"long vector unchecked", "tritcore_vector.sv", "full_q || (s_x_tlast", "(s_x_tlast"},
		{"pipeline survives a reset", "tritcore_dot.sv", "if (rst)", "if (rst && valid_q[0] === 1'bx)"},
		forgetfulErr(),
		impatientOutput(),
	} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			rtl := newDesign(t, maxCols, 0)
			rtl.inject(f)
			err := rtl.icarus(rtl.bench()...).replay(d.trace)
			if !errors.Is(err, errMismatch) {
				t.Fatalf("want a mismatch, got %v", err)
			}
			t.Log(err)
		})
	}
}

func forgetfulErr() fault {
	return fault{"err not sticky", "tritcore_engine.sv", "(err_q || ", "("}
}

func impatientOutput() fault {
	return fault{"output ignores a stall", "tritcore_skid.sv", "if (out_free) ", ""}
}

func (d *design) lint(args ...string) error {
	return d.try(slices.Concat([]string{"verilator", "--lint-only", "-Wall", "--top-module", d.top,
		fmt.Sprint("-GMAX_COLS=", d.maxCols), fmt.Sprint("-GADD_SUB=", d.addSub)}, args, d.rtl)...)
}

func TestLint(t *testing.T) {
	need(t, "verilator")
	t.Parallel()
	for _, maxCols := range append(otherSizes(), 1, defaultCols, widestCols) {
		for addSub := range 2 {
			if err := newDesign(t, maxCols, addSub).lint(); err != nil {
				t.Error(err)
			}
		}
	}
	for _, maxCols := range []int{0, widestCols + 1} {
		if err := newDesign(t, maxCols, 0).lint(); err == nil || !strings.Contains(err.Error(), "MAX_COLS_must_be") {
			t.Errorf("MAX_COLS=%d: want a refusal, got %v", maxCols, err)
		}
	}
}
