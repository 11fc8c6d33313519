package convert

import (
	"os"
	"time"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/sys/mmap"
)

// withWritten lends a written file to use, along with the mapping that holds it.
// Errors do not name the file, whose name is only temporary.
//
// Mapped pages count as resident memory, and use may touch every one of them,
// so they are given back all the while.
func withWritten(written *os.File, use func(f *tritfmt.File, mapping []byte) error) error {
	mapping, err := mmap.Open(written.Name())
	if err != nil {
		return err
	}
	defer func() { _ = mmap.Close(mapping) }()
	f, err := tritfmt.Parse(mapping)
	if err != nil {
		return err
	}
	stop := make(chan struct{})
	defer func() { stop <- struct{}{} }() // waits, so nothing touches the mapping once it is closed
	go func() {
		for tick := time.Tick(2 * time.Millisecond); ; releasePages(mapping) {
			select {
			case <-stop:
				return
			case <-tick:
			}
		}
	}()
	return use(f, mapping)
}
