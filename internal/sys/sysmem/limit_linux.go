package sysmem

import (
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// Limit returns the most that the process could allocate: the least of the machine's memory,
// its control groups' limits, and what its resource limits have left. 0 means not known.
func Limit() int64 {
	limit := uint64(math.MaxInt64)
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) == nil {
		limit = min(limit, uint64(info.Totalram)*uint64(info.Unit)) //nolint:unconvert // narrower on 32-bit hosts
	}
	for _, file := range groupFiles() {
		if bytes, err := strconv.ParseUint(strings.TrimSpace(read(file)), 10, 64); err == nil {
			limit = min(limit, bytes)
		}
	}
	// These are the fields of /proc/self/statm that each limit applies to.
	usage := strings.Fields(read("/proc/self/statm"))
	for resource, field := range map[int]int{syscall.RLIMIT_AS: 0, syscall.RLIMIT_DATA: 5} {
		var r syscall.Rlimit
		if syscall.Getrlimit(resource, &r) == nil && field < len(usage) {
			pages, _ := strconv.ParseUint(usage[field], 10, 64)
			limit = min(limit, max(1, r.Cur-min(r.Cur, pages*uint64(os.Getpagesize()))))
		}
	}
	if limit == math.MaxInt64 {
		return 0
	}
	return int64(limit)
}

// groupFiles returns where the limits of the process's control group and its parents would be.
func groupFiles() []string {
	const root = "/sys/fs/cgroup"
	files := []string{root + "/memory.max", root + "/memory/memory.limit_in_bytes"}
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		if group, ok := strings.CutPrefix(strings.TrimSpace(line), "0::/"); ok {
			for group = path.Clean("/" + group); group != "/"; group = path.Dir(group) {
				files = append(files, root+group+"/memory.max")
			}
		}
	}
	return files
}

// read returns nothing for a file that cannot be read, which then sets no limit.
func read(file string) string {
	text, _ := os.ReadFile(file)
	return string(text)
}
