package llm

import (
	"io/fs"
	"syscall"
)

// changeTime returns when a file or its attributes last changed. Unlike ModTime, no program can set it back.
func changeTime(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ctim.Nano()
	}
	return 0
}
