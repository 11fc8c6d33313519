package hdl_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// cocotbPython returns the Python that TRIT_COCOTB names.
func cocotbPython(t *testing.T) string {
	t.Helper()
	need(t, "iverilog", "vvp")
	python := os.Getenv("TRIT_COCOTB")
	if python == "" {
		missing(t, "needs cocotbext-axi; set TRIT_COCOTB=$(.ci/axi)")
	}
	return python
}

// narrow is a wrapper with the least queue and bursts that reach full speed, and a wider address.
func narrow() []string {
	return []string{"MAX_COLS=300", "ADD_SUB=1", "ADDR_W=40", "BURST=4", "READ_AHEAD=32"}
}

// cocotb runs the tests of testdata/axi_bench.py that match a pattern.
func (d *design) cocotb(python, pattern string, parameters []string) error {
	return d.try(append([]string{python, "axi_bench.py", pattern}, parameters...)...)
}

func TestAgainstCocotbextAXI(t *testing.T) {
	python := cocotbPython(t)
	t.Parallel()
	for _, c := range []struct {
		name, pattern string
		parameters    []string
	}{
		{"defaults", "registers|random_jobs|bus_errors", nil},
		{"narrow", ".", narrow()},
		{"longest bursts", "ends_of|stalled_writes", []string{"MAX_COLS=128", "ADDR_W=64", "BURST=256"}},
		{"single words", "ends_of|address_waits", []string{"MAX_COLS=128", "BURST=1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rtl := newWrapper(t, defaultCols, 0)
			rtl.must(rtl.cocotb(python, c.pattern, c.parameters))
		})
	}
}

func TestAXIFaultsAreCaught(t *testing.T) {
	python := cocotbPython(t)
	t.Parallel()
	for _, c := range []struct{ name, module, old, new, caughtBy string }{
		{"bursts cross 4 KiB", "bursts", "top = word_q | WITHIN", "top = word_q + WITHIN", "random_jobs"},
		{"writes past the result", "writer", "ends_burst && ends_result_q ?", "1'b0 ?", "random_jobs"},
		{"data waits for its address", "writer", "(begins || (sending_q", "(m_axi_awvalid && m_axi_awready || (sending_q", "address_waits"},
		{"write errors ignored", "writer", "answered && failed", "1'b0", "bus_errors"},
		{"read errors ignored", "reader", "received && failed", "1'b0", "bus_errors"},
		{"the queue overflows", "reader", "room && ", "", "stalled_writes"},
		{"a failure does not drain", "control", "draining_q && bus_idle", "draining_q", "invalid_planes"},
		{"padding unchecked", "feed", "~64'd1 << last_col", "~64'd3 << last_col", "invalid_planes"},
		{"groups run on across rows", "row", "(step && ends_group)", "(step && in_group_q == group_beats)", "random_jobs"},
		{"the result wraps around", "plan", " || y_wraps_q;", ";", "impossible_jobs"},
		{"the job changes under way", "registers", "write_q && !busy && ", "write_q && ", "busy_ignores"},
		{"strobes ignored", "registers", " && s_axil_wstrb[i%4]", "", "registers"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rtl := newWrapper(t, defaultCols, 0)
			rtl.inject(fault{c.name, "tritcore_axi_" + c.module + ".sv", c.old, c.new})
			const aTestFailed = 3
			var exit *exec.ExitError
			if err := rtl.cocotb(python, c.caughtBy, narrow()); !errors.As(err, &exit) || exit.ExitCode() != aTestFailed {
				t.Errorf("want %s to fail, got %v", c.caughtBy, err)
			}
		})
	}
}

func TestLintAXI(t *testing.T) {
	need(t, "verilator")
	t.Parallel()
	for _, c := range []struct {
		maxCols          int
		options, refusal string
	}{
		{defaultCols, "", ""},
		{1, "-GBURST=1 -GREAD_AHEAD=32", ""},
		{widestCols, "-GBURST=256", ""},
		{320, "-GADDR_W=64 -GREAD_AHEAD=1024", ""},
		{64, "-GADDR_W=31", "ADDR_W_must_be"},
		{64, "-GBURST=12", "BURST_must_be"},
		{64, "-GBURST=32 -GREAD_AHEAD=32", "READ_AHEAD_must_be"},
	} {
		err := newWrapper(t, c.maxCols, 0).lint(strings.Fields(c.options)...)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("MAX_COLS=%d %s: want the refusal %q, got %v", c.maxCols, c.options, c.refusal, err)
		}
	}
}
