package lineedit

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"
)

// The console's modes.
const (
	processedInput       = 0x1 // Ctrl-C is a signal
	lineInput            = 0x2
	echoInput            = 0x4
	virtualTerminalInput = 0x200

	processedOutput       = 0x1
	wrapOutput            = 0x2
	virtualTerminalOutput = 0x4
)

var (
	kernel32                   = syscall.NewLazyDLL("kernel32.dll")
	setConsoleMode             = kernel32.NewProc("SetConsoleMode")
	getConsoleScreenBufferInfo = kernel32.NewProc("GetConsoleScreenBufferInfo")
)

// A terminal is a console that speaks escape sequences, as from Windows 10 on.
type terminal struct {
	in, out         syscall.Handle
	inMode, outMode uint32 // as they were found
}

func openTerminal(in, out *os.File) (*terminal, error) {
	if out == nil {
		return nil, errors.New("the output is not a console")
	}
	t := &terminal{in: syscall.Handle(in.Fd()), out: syscall.Handle(out.Fd())}
	if err := errors.Join(syscall.GetConsoleMode(t.in, &t.inMode), syscall.GetConsoleMode(t.out, &t.outMode)); err != nil {
		return nil, fmt.Errorf("not a console: %w", err)
	}
	// An older console refuses the modes. Find that out before it is sent a sequence.
	if err := errors.Join(t.set(holding), t.set(original)); err != nil {
		return nil, fmt.Errorf("the console has no virtual terminal mode: %w", err)
	}
	return t, nil
}

func (t *terminal) set(m mode) error {
	in, out := t.inMode, t.outMode
	if m != original {
		in = in&^(lineInput|echoInput) | virtualTerminalInput
		out |= processedOutput | wrapOutput | virtualTerminalOutput
	}
	if m == editing {
		in &^= processedInput
	}
	return errors.Join(setMode(t.in, in), setMode(t.out, out))
}

func setMode(console syscall.Handle, mode uint32) error {
	if ok, _, err := setConsoleMode.Call(uintptr(console), uintptr(mode)); ok == 0 {
		return err
	}
	return nil
}

// size is zero if it is unknown.
func (t *terminal) size() size {
	var info struct {
		cols, _, _, _, _  int16 // the buffer's size, the cursor, the attributes
		_, top, _, bottom int16 // the window
		_, _              int16 // its largest size
	}
	if ok, _, _ := getConsoleScreenBufferInfo.Call(uintptr(t.out), uintptr(unsafe.Pointer(&info))); ok == 0 {
		return size{}
	}
	return size{cols: int(info.cols), rows: int(info.bottom-info.top) + 1}
}

// Windows has neither signal, so a new size is noticed at the next key.
func notify(_, _ chan<- os.Signal) {}

// Nor can it stop a job.
func stopJob() error { return nil }
