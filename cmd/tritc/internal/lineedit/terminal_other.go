//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd || windows)

package lineedit

import (
	"errors"
	"os"
)

type terminal struct{}

func openTerminal(_, _ *os.File) (*terminal, error) { return nil, errors.ErrUnsupported }

func (*terminal) set(mode) error { return errors.ErrUnsupported }

func (*terminal) size() size { return size{} }

func notify(_, _ chan<- os.Signal) {}

func stopJob() error { return errors.ErrUnsupported }
