package hdl_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	maxICE40LUTs = 1400
	maxXC7LUTs   = 1000
	maxAXILUTs   = 2000
	minMHz       = 160
	minAXIMHz    = 100

	synthXC7 = "synth_xilinx -family xc7 -flatten -top "
)

// cells counts a netlist's cells by type.
type cells map[string]int

func (c cells) matching(pattern string) (n int) {
	re := regexp.MustCompile("^(" + pattern + ")$")
	for name, count := range c {
		if re.MatchString(name) {
			n += count
		}
	}
	return n
}

// synthesize runs a script that leaves one flat module.
func (d *design) synthesize(script string) cells {
	d.t.Helper()
	d.must(d.yosys(script + "; tee -q -o stat.json stat -json"))
	var stat struct {
		Design struct {
			Cells cells `json:"num_cells_by_type"`
		}
	}
	d.must(json.Unmarshal(d.read("stat.json"), &stat))
	return stat.Design.Cells
}

// writeNetlist is the end of a script that prepares for checkNetlist.
func writeNetlist(family string) string {
	return "splitnets; write_verilog -noattr netlist.v; write_file cells.v +/" + family + "/cells_sim.v"
}

func (d *design) checkNetlist() {
	d.t.Helper()
	traffic := newPlayer(d.t, d.maxCols)
	traffic.tour()
	d.icarus("-DNO_ICE40_DEFAULT_ASSIGNMENTS", "replay.sv", "netlist.v", "cells.v").check(d.t, traffic)
}

func TestFitICE40(t *testing.T) {
	need(t, "yosys", "iverilog", "vvp")
	t.Parallel()
	rtl := newDesign(t, defaultCols, 0)
	// -dsp gives a multiplier the chance to show.
	c := rtl.synthesize("synth_ice40 -dsp -top tritcore; " + writeNetlist("ice40"))
	luts, rams := c["SB_LUT4"], c["SB_RAM40_4K"]
	t.Logf("iCE40: %d LUT4, %d flip-flops, %d block RAMs", luts, c.matching("SB_DFF.*"), rams)
	if luts == 0 || luts > maxICE40LUTs || rams != 32 || c["SB_MAC16"] != 0 {
		t.Errorf("want at most %d LUT4, 32 block RAMs and no multiplier, got %v", maxICE40LUTs, c)
	}
	rtl.checkNetlist()
}

func TestFitXC7(t *testing.T) {
	need(t, "yosys")
	t.Parallel()
	newDesign(t, defaultCols, 1).checkXC7(maxXC7LUTs, 0)
}

func TestFitAXIOnXC7(t *testing.T) {
	need(t, "yosys")
	t.Parallel()
	newWrapper(t, defaultCols, 1).checkXC7(maxAXILUTs, 4)
}

func (d *design) checkXC7(maxLUTs, wantHalfRAMs int) {
	c := d.synthesize(synthXC7 + d.top)
	// Inverters and shift registers occupy LUTs too. So would a memory that missed the block RAMs.
	luts, rams, halfRAMs := c.matching("LUT[1-6]|INV|SRL.*"), c["RAMB36E1"], c["RAMB18E1"]
	d.t.Logf("xc7: %d LUTs, %d flip-flops, %d RAMB36, %d RAMB18", luts, c.matching("FD.*"), rams, halfRAMs)
	if luts == 0 || luts > maxLUTs || rams != 8 || halfRAMs != wantHalfRAMs || c.matching(`DSP.*|RAM\d.*`) != 0 {
		d.t.Errorf("want at most %d LUTs, 8 RAMB36, %d RAMB18 and no multiplier, got %v", maxLUTs, wantHalfRAMs, c)
	}
}

// yosys has no simulation model of the block RAM, so this core is small enough
// to keep its vector in LUTs.
func TestXC7Netlist(t *testing.T) {
	need(t, "yosys", "iverilog", "vvp")
	t.Parallel()
	rtl := newDesign(t, 192, 1)
	rtl.must(rtl.yosys(synthXC7 + rtl.top + "; " + writeNetlist("xilinx")))
	rtl.checkNetlist()
}

// Mapping may dissolve a multiplier into LUTs, so this looks before that.
func TestNoMultiplier(t *testing.T) {
	need(t, "yosys")
	t.Parallel()
	const script = "prep -flatten -top tritcore"
	rtl := newDesign(t, defaultCols, 0)
	if n := rtl.synthesize(script)["$mul"]; n != 0 {
		t.Errorf("%d multipliers", n)
	}
	rtl.inject(fault{"multiplier", "tritcore_engine.sv", "sum_q + term", "sum_q * term"})
	if n := rtl.synthesize(script)["$mul"]; n != 1 {
		t.Errorf("found %d multipliers after planting one", n)
	}
}

func needPlacer(t *testing.T, nextpnr string) {
	t.Helper()
	if os.Getenv("TRIT_PNR") != "1" {
		t.Skip("place and route takes minutes; set TRIT_PNR=1")
	}
	need(t, "yosys", nextpnr)
	t.Parallel()
}

func TestFitClock(t *testing.T) {
	needPlacer(t, "nextpnr-ice40")
	rtl := newDesign(t, defaultCols, 0)
	rtl.must(rtl.yosys("read_verilog -sv pins.sv; synth_ice40 -top pins -json pins.json"))
	rtl.checkClock("nextpnr-ice40 --hx8k --package ct256", "ICESTORM_LC", minMHz)
}

func TestFitAXIClock(t *testing.T) {
	nextpnr := "nextpnr-ecp5"
	if _, err := exec.LookPath(nextpnr); err != nil {
		nextpnr = "yowasp-" + nextpnr // its build for PyPI
	}
	needPlacer(t, nextpnr)
	rtl := newWrapper(t, defaultCols, 0)
	rtl.must(rtl.yosys("read_verilog -sv axi_pins.sv; synth_ecp5 -top axi_pins -json pins.json"))
	rtl.checkClock(nextpnr+" --25k --package CABGA381 --speed 6", "TRELLIS_COMB", minAXIMHz)
}

// checkClock places and routes pins.json with five seeds, and holds the median clock to a limit.
func (d *design) checkClock(nextpnr, logicCell string, leastMHz int) {
	t := d.t
	var mhz []float64
	for seed := 1; seed <= 5; seed++ {
		d.must(d.try(strings.Fields(fmt.Sprintf("%s --json pins.json --freq %d --timing-allow-fail --seed %d --report report.json",
			nextpnr, leastMHz, seed))...))
		var report struct {
			Fmax        map[string]struct{ Achieved float64 }
			Utilization map[string]struct{ Used int }
		}
		d.must(json.Unmarshal(d.read("report.json"), &report))
		if len(report.Fmax) != 1 {
			t.Fatalf("want one clock, got %v", report.Fmax)
		}
		for _, clock := range report.Fmax {
			t.Logf("seed %d: %.1f MHz, %d logic cells", seed, clock.Achieved, report.Utilization[logicCell].Used)
			mhz = append(mhz, clock.Achieved)
		}
	}
	slices.Sort(mhz)
	median := mhz[len(mhz)/2]
	t.Logf("median %.1f MHz", median)
	if median < float64(leastMHz) {
		t.Errorf("want at least %d MHz", leastMHz)
	}
}
