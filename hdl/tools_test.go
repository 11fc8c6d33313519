package hdl_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/hdl"
)

// need skips a test that lacks its tools, or fails it if TRIT_REQUIRE_HDL=1.
func need(t *testing.T, tools ...string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out %s", strings.Join(tools, ", "))
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			if os.Getenv("TRIT_REQUIRE_HDL") == "1" {
				t.Fatalf("TRIT_REQUIRE_HDL=1, but: %v", err)
			}
			t.Skip(err)
		}
	}
}

// A design is a folder that holds the RTL and the wrappers of testdata, with the
// parameters to build it. Tools run inside it, so their scripts hold no paths.
type design struct {
	t       *testing.T
	dir     string
	rtl     []string
	maxCols int
	addSub  int
}

func newDesign(t *testing.T, maxCols, addSub int) *design {
	t.Helper()
	d := &design{t: t, dir: t.TempDir(), maxCols: maxCols, addSub: addSub}
	for _, folder := range []string{"rtl", "testdata"} {
		if err := os.CopyFS(d.dir, os.DirFS(folder)); err != nil {
			t.Fatal(err)
		}
	}
	files, err := os.ReadDir("rtl")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range files {
		d.rtl = append(d.rtl, f.Name())
	}
	return d
}

func (d *design) read(name string) []byte {
	d.t.Helper()
	b, err := os.ReadFile(filepath.Join(d.dir, name))
	if err != nil {
		d.t.Fatal(err)
	}
	return b
}

// A fault is a deliberate mistake: one piece of text in one file, replaced.
type fault struct{ name, file, old, new string }

func (d *design) inject(f fault) {
	d.t.Helper()
	text := string(d.read(f.file))
	if n := strings.Count(text, f.old); n != 1 {
		d.t.Fatalf("%s holds %q %d times, want once", f.file, f.old, n)
	}
	if err := os.WriteFile(filepath.Join(d.dir, f.file), []byte(strings.Replace(text, f.old, f.new, 1)), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

func (d *design) command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = d.dir
	return cmd
}

// try runs a tool. Its error carries all that the tool printed.
func (d *design) try(argv ...string) error {
	if out, err := d.command(d.t.Context(), argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, out)
	}
	return nil
}

func (d *design) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// yosys reads the RTL and runs a script.
func (d *design) yosys(script string) error {
	prelude := "read_verilog -sv " + strings.Join(d.rtl, " ") + "; "
	// Setting even a default renames cells, which would move the placements away
	// from those of a plain run.
	if d.maxCols != defaultCols || d.addSub != 0 {
		prelude += fmt.Sprintf("chparam -set MAX_COLS %d -set ADD_SUB %d tritcore; ", d.maxCols, d.addSub)
	}
	return d.try("yosys", "-q", "-p", prelude+script)
}

// bench is the arguments that put the RTL in replay.sv, for either simulator.
func (d *design) bench() []string {
	return append([]string{fmt.Sprint("-DMAX_COLS=", d.maxCols), fmt.Sprint("-DADD_SUB=", d.addSub), "replay.sv"}, d.rtl...)
}

// A simulator is a built replay.sv.
type simulator struct {
	design *design
	argv   []string
}

// verilator starts every register and memory word with random bits.
func (d *design) verilator() simulator {
	d.t.Helper()
	d.must(d.try(append([]string{"verilator", "--binary", "--top-module", "replay", "--x-initial", "unique"}, d.bench()...)...))
	return simulator{d, []string{filepath.Join(d.dir, "obj_dir", "Vreplay"), "+verilator+rand+reset+2", "+verilator+seed+1"}}
}

// icarus starts them as X, which must never reach a port.
func (d *design) icarus(args []string) simulator {
	d.t.Helper()
	d.must(d.try(append([]string{"iverilog", "-g2012", "-s", "replay", "-o", "replay.vvp"}, args...)...))
	return simulator{d, []string{"vvp", "-n", "replay.vvp"}}
}

var errMismatch = errors.New("the simulation differs from the model")

// replay resets the core for one cycle, plays the trace's inputs, and compares
// every output in every cycle. It stops at the first difference.
func (s simulator) replay(trace []cycle) error {
	ctx, cancel := context.WithCancel(s.design.t.Context())
	defer cancel()
	cmd := s.design.command(ctx, s.argv...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = stimulus(trace), &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	err = compare(stdout, trace)
	cancel()
	_ = cmd.Wait() // only the output counts, and cancel may have ended the process
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &stderr)
	}
	return nil
}

func stimulus(trace []cycle) io.Reader {
	const lineLen = 51
	text := slices.Grow([]byte(nil), lineLen*(len(trace)+1))
	line := func(in hdl.Inputs) {
		controls := packBits(in.Reset, in.XLast, in.XValid, in.WLast, in.WValid, in.YReady)
		text = fmt.Appendf(text, "%02x%016x%016x%016x\n", controls, in.XData, in.WNeg, in.WPos)
	}
	line(hdl.Inputs{Reset: true})
	for _, c := range trace {
		line(c.in)
	}
	return bytes.NewReader(text)
}

func compare(output io.Reader, trace []cycle) error {
	lines := bufio.NewScanner(output)
	lines.Scan() // the outputs before the first reset are undefined
	for i, c := range trace {
		if !lines.Scan() {
			return errors.Join(fmt.Errorf("the simulation ended after %d of %d cycles", i, len(trace)), lines.Err())
		}
		o := c.out
		want := fmt.Sprintf("%05b %08x", packBits(o.Err, o.XReady, o.WReady, o.YLast, o.YValid), uint32(o.YData))
		if got := lines.Text(); got != want {
			return fmt.Errorf("%w in cycle %d: {err, s_x_tready, s_w_tready, m_y_tlast, m_y_tvalid} and m_y_tdata are %s, want %s",
				errMismatch, i, got, want)
		}
	}
	return nil
}

// packBits is Verilog's concatenation: the first bit is the highest.
func packBits(bits ...bool) (word uint8) {
	for _, bit := range bits {
		word <<= 1
		if bit {
			word |= 1
		}
	}
	return word
}
