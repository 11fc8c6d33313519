package pool

import (
	"os"
	"runtime"
	"strconv"
)

// Size returns how many of the requested workers can run at once. 0 asks for as many as are of use.
func Size(requested int) int {
	limit := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	if requested == 0 {
		return usefulWorkers(limit, "/sys/devices/system/cpu")
	}
	return min(requested, limit)
}

// usefulWorkers leaves out a core's second thread, which shares the first one's arithmetic and spins
// in its way. A few workers are kept in any case, since so few may not draw all that memory can give.
// The folder is Linux's; without it, every CPU counts.
func usefulWorkers(cpus int, folder string) int {
	const few = 8
	if cpus <= few {
		return cpus
	}
	cores := map[string]bool{}
	for cpu := 0; len(cores) < cpus; cpu++ {
		siblings, err := os.ReadFile(folder + "/cpu" + strconv.Itoa(cpu) + "/topology/thread_siblings_list")
		if err != nil && cpu < cpus {
			return cpus
		}
		if err != nil {
			break
		}
		cores[string(siblings)] = true
	}
	return max(few, len(cores))
}
