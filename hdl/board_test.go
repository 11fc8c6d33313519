package hdl_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// The requests that testdata/board.cpp takes.
const (
	readRegister = iota
	writeRegister
	readMemory
	writeMemory
	wait
	configure
)

// A board is a running testdata/board.cpp, as an hdl.Device.
type board struct {
	size     uint64
	requests *bufio.Writer
	answers  io.Reader
}

// buildBoard returns the path of the program.
func (d *design) buildBoard() string {
	d.t.Helper()
	d.must(d.try(slices.Concat([]string{"verilator", "--cc", "--exe", "--build", "--top-module", d.top, "--x-initial", "unique",
		fmt.Sprint("-GMAX_COLS=", d.maxCols), fmt.Sprint("-GADD_SUB=", d.addSub), "board.cpp"}, d.rtl)...))
	return filepath.Join(d.dir, "obj_dir", "V"+d.top)
}

// powerOn starts a board with random bits in every register, and 40 cycles of latency.
func powerOn(t *testing.T, program string, size uint64) *board {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, fmt.Sprint(size), "+verilator+rand+reset+2", "+verilator+seed+1")
	b := &board{size, bufio.NewWriter(testkit.Must(cmd.StdinPipe())), testkit.Must(cmd.StdoutPipe())}
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the context has killed it
	testkit.Check(t, b.send(configure, 40, 0))
	return b
}

func (b *board) send(kind, first, second uint64) error {
	return binary.Write(b.requests, binary.LittleEndian, []uint64{kind, first, second})
}

// ask sends a request and reads its answer.
func (b *board) ask(kind, first, second uint64, answer any) error {
	if err := errors.Join(b.send(kind, first, second), b.requests.Flush()); err != nil {
		return err
	}
	return binary.Read(b.answers, binary.LittleEndian, answer)
}

func (b *board) ReadRegister(offset uint32) (value uint32, err error) {
	err = b.ask(readRegister, uint64(offset), 0, &value)
	return value, err
}

func (b *board) WriteRegister(offset, value uint32) error {
	return b.send(writeRegister, uint64(offset), uint64(value))
}

var errUnmapped = errors.New("beyond the board's memory")

func (b *board) ReadMemory(p []byte, address uint64) error {
	if address+uint64(len(p)) > b.size {
		return errUnmapped
	}
	return b.ask(readMemory, address, uint64(len(p)), p)
}

func (b *board) WriteMemory(p []byte, address uint64) error {
	if address+uint64(len(p)) > b.size {
		return errUnmapped
	}
	if err := b.send(writeMemory, address, uint64(len(p))); err != nil {
		return err
	}
	_, err := b.requests.Write(p)
	return err
}

// WaitInterrupt is stricter than it has to be: no job of these tests takes this long.
func (b *board) WaitInterrupt(context.Context) error {
	const patience = 2_000_000
	var irq uint32
	if err := b.ask(wait, patience, 0, &irq); err != nil || irq == 1 {
		return err
	}
	return fmt.Errorf("no interrupt in %d cycles", patience)
}
