//go:build linux || darwin || dragonfly || freebsd || netbsd || openbsd

package lineedit

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

// A terminal is the system's side of the editor.
type terminal struct {
	file     *os.File
	original syscall.Termios
}

// openTerminal changes nothing yet. out may be nil.
func openTerminal(in, out *os.File) (*terminal, error) {
	t := &terminal{file: in}
	for _, f := range []*os.File{cmp.Or(out, in), in} {
		if err := ioctl(f, getTermios, unsafe.Pointer(&t.original)); err != nil {
			return nil, fmt.Errorf("%s is not a terminal: %w", f.Name(), err)
		}
	}
	return t, nil
}

// set keeps the input that is waiting.
func (t *terminal) set(m mode) error {
	settings := t.original
	if m != original {
		settings.Iflag &^= syscall.ICRNL | syscall.INLCR | syscall.IGNCR | syscall.ISTRIP
		settings.Lflag &^= syscall.ICANON | syscall.ECHO | syscall.ECHONL | syscall.IEXTEN
		settings.Cc[syscall.VMIN], settings.Cc[syscall.VTIME] = 1, 0
	}
	if m == editing {
		settings.Iflag &^= syscall.IXON // or a pasted Ctrl-S would freeze the screen
		settings.Lflag &^= syscall.ISIG
	}
	return ioctl(t.file, setTermios, unsafe.Pointer(&settings))
}

// size is zero if it is unknown.
func (t *terminal) size() size {
	var window struct{ rows, cols, _, _ uint16 }
	_ = ioctl(t.file, syscall.TIOCGWINSZ, unsafe.Pointer(&window))
	return size{cols: int(window.cols), rows: int(window.rows)}
}

func ioctl(f *os.File, request uintptr, argument unsafe.Pointer) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	errno := syscall.EINTR
	err = conn.Control(func(fd uintptr) {
		for errno == syscall.EINTR {
			_, _, errno = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(argument))
		}
	})
	if err == nil && errno != 0 {
		return errno
	}
	return err
}

func notify(resized, resumed chan<- os.Signal) {
	signal.Notify(resized, syscall.SIGWINCH)
	signal.Notify(resumed, syscall.SIGCONT)
}

// stopJob does what the terminal would on Ctrl-Z: it signals the whole pipeline.
func stopJob() error { return syscall.Kill(0, syscall.SIGTSTP) }
