//go:build !purego

package cpu

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	_ "unsafe" // for go:linkname
)

// auxiliaryVector returns the pairs of tag and value that the kernel gave the
// process. The runtime keeps this name for golang.org/x/sys/cpu. Android forbids
// reading the same pairs from /proc/self/auxv.
//
//go:linkname auxiliaryVector runtime.getAuxv
func auxiliaryVector() []uintptr

// systemFeatures asks the kernel, because the ID registers trap on old ones.
func systemFeatures() arm { return linuxFeatures(auxiliaryVector(), os.DirFS("/proc")) }

func linuxFeatures(auxv []uintptr, proc fs.FS) (c arm) {
	const hwcap, asimddp = 16, 1 << 20
	const hwcap2, i8mm = 26, 1 << 13
	if len(auxv) == 0 { // as in a library that an Android app has loaded
		text, _ := fs.ReadFile(proc, "cpuinfo") // unreadable means no features
		return arm{dotProduct: everyCoreHas(string(text), "asimddp"), i8mm: everyCoreHas(string(text), "i8mm")}
	}
	for ; len(auxv) >= 2; auxv = auxv[2:] {
		switch auxv[0] {
		case hwcap:
			c.dotProduct = auxv[1]&asimddp != 0
		case hwcap2:
			c.i8mm = auxv[1]&i8mm != 0
		}
	}
	return c
}

func everyCoreHas(cpuinfo, feature string) (found bool) {
	for line := range strings.Lines(cpuinfo) {
		if key, list, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "Features" {
			if found = slices.Contains(strings.Fields(list), feature); !found {
				break
			}
		}
	}
	return found
}
