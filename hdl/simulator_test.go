package hdl_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/tritfmt/tritfmt/hdl"
)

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
func (d *design) icarus(args ...string) simulator {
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
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go writeStimulus(stdin, trace)
	err = compare(stdout, trace)
	cancel()
	_ = cmd.Wait() // only the output counts, and cancel may have ended the process
	if err != nil {
		return fmt.Errorf("%w; stderr: %q", err, &stderr)
	}
	return nil
}

// writeStimulus ignores errors: compare notices a simulator that stops reading.
func writeStimulus(stdin io.WriteCloser, trace []cycle) {
	w := bufio.NewWriter(stdin)
	line := func(in hdl.Inputs) {
		controls := packBits(in.Reset, in.XLast, in.XValid, in.WLast, in.WValid, in.YReady)
		fmt.Fprintf(w, "%02x%016x%016x%016x\n", controls, in.XData, in.WNeg, in.WPos)
	}
	line(hdl.Inputs{Reset: true})
	for _, c := range trace {
		line(c.in)
	}
	_ = w.Flush()
	_ = stdin.Close()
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
