package llm

import (
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// changeTime returns when a file or its attributes last changed. Unlike ModTime, no program can set it back.
func changeTime(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ctim.Nano()
	}
	return 0
}

func attributesOf(file *os.File, info fs.FileInfo) attributes {
	a := attributes{mode: info.Mode()}
	a.name, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd()))) // without /proc, a rename goes unexplained
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		a.links = uint64(stat.Nlink) //nolint:unconvert // its width depends on the architecture
		a.owner = stat.Uid
		a.group = stat.Gid
	}
	return a
}
