package hdl_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withVectors returns a design whose folder has what tritc vectors writes for a random matrix.
func withVectors(t *testing.T) *design {
	d := newDesign(t, defaultCols, 0)
	model, _ := groupedFile(t, 120, 160, 1).Source()
	tritc(t, "vectors", "--model", model, "--tensor", "w", "--output", d.dir)
	return d
}

// wantVerdict runs the testbench, which must print one verdict, and exit accordingly.
func (d *design) wantVerdict(want string, argv ...string) {
	d.t.Helper()
	out, err := d.command(d.t.Context(), argv...).CombinedOutput()
	passes := strings.HasPrefix(want, "PASS")
	if !bytes.Contains(out, []byte(want)) || (err == nil) != passes || bytes.Count(out, []byte("PASS"))+bytes.Count(out, []byte("FAIL")) != 1 {
		d.t.Errorf("want %q, got %v:\n%s", want, err, out)
	}
}

func TestVectorsTestbench(t *testing.T) {
	need(t, "iverilog", "vvp")
	t.Parallel()
	for want, spoil := range map[string]func(*design){
		"PASS: 120 sums of 160 columns": func(*design) {},
		"FAIL: row 119 is": func(d *design) {
			y := d.read("y.hex")
			copy(y[len(y)-9:], "7")
			d.must(os.WriteFile(filepath.Join(d.dir, "y.hex"), y, 0o600))
		},
		"FAIL: w.hex has 0 words": func(d *design) { d.must(os.Remove(filepath.Join(d.dir, "w.hex"))) },
		"FAIL: row":               func(d *design) { d.inject(fault{"memory ignores a stall", "tritcore_vector.sv", "if (read) ", ""}) },
		"FAIL: stuck after 0": func(d *design) {
			d.inject(fault{"never loaded", "tritcore_matrix.sv", "running_d = loaded || ", "running_d = "})
		},
	} {
		t.Run(want, func(t *testing.T) {
			d := withVectors(t)
			spoil(d)
			d.must(d.try(append([]string{"iverilog", "-g2012", "-s", "tb", "tb.sv"}, d.rtl...)...))
			d.wantVerdict(want, "vvp", "-n", "a.out")
		})
	}
}

func TestVectorsTestbenchInVerilator(t *testing.T) {
	need(t, "verilator", "make", "g++")
	t.Parallel()
	d := withVectors(t)
	d.must(d.try(append([]string{"verilator", "--binary", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", "--top-module", "tb", "tb.sv"}, d.rtl...)...))
	d.wantVerdict("PASS", filepath.Join(d.dir, "obj_dir", "Vtb"))
}
