package atomicfile

import (
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/tritfmt/tritfmt/internal/sys/filelock"
)

// own locks a temporary file until the result is closed, which tells others that its writer lives.
// It opens the file again, so that the lock outlasts the closing before the rename.
// Where there are no locks it returns nil.
func own(path string) *os.File {
	lock, err := os.Open(path)
	if err != nil {
		return nil
	}
	if filelock.Try(lock) != nil {
		_ = lock.Close()
		return nil
	}
	return lock
}

// RemoveAbandoned removes from a folder the temporary files of writers that were killed.
// Where there are no locks, it cannot tell those from others, and removes none.
func RemoveAbandoned(folder string) {
	isTemporary := regexp.MustCompile(`^\.trit-[0-9a-f]{16}\.tmp$`).MatchString
	entries, _ := os.ReadDir(folder) // whoever writes there next will report an error
	for _, entry := range entries {
		if !isTemporary(entry.Name()) || !entry.Type().IsRegular() {
			continue
		}
		// A writer takes its lock before it writes a byte, so an empty file may be about to get one.
		if info, err := entry.Info(); err != nil || info.Size() == 0 && isRecent(info.ModTime()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if lock := own(path); lock != nil {
			_ = os.Remove(path)
			_ = lock.Close()
		}
	}
}

func isRecent(t time.Time) bool { return time.Since(t) < time.Minute }
