//go:build !purego

package cpu

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestLinuxFeatures(t *testing.T) {
	const old, dot, both = "Features\t: fp asimd\n\n", "Features\t: fp asimd asimddp svei8mm\n\n", "Features\t: fp asimddp i8mm bf16\n\n"
	for name, c := range map[string]struct {
		auxv    []uintptr
		cpuinfo string
		want    []Kernel
	}{
		"the vector comes first": {[]uintptr{6, 4096, 16, 0xff}, both, []Kernel{NEON}},
		"dot product":            {[]uintptr{16, 1 << 20, 26, 1 << 9}, "", []Kernel{NEONDot, NEON}},
		"i8mm":                   {[]uintptr{16, 1 << 20, 26, 1 << 13}, "", []Kernel{NEONI8MM, NEONDot, NEON}},
		"Android, dot product":   {nil, "processor\t: 0\n" + dot + dot, []Kernel{NEONDot, NEON}},
		"Android, i8mm":          {nil, both + both, []Kernel{NEONI8MM, NEONDot, NEON}},
		"unlike cores":           {nil, dot + old + dot, []Kernel{NEON}},
		"nothing to go by":       {nil, "", []Kernel{NEON}},
	} {
		proc := fstest.MapFS{"cpuinfo": {Data: []byte(c.cpuinfo)}}
		if got := linuxFeatures(c.auxv, proc).kernels(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if len(auxiliaryVector()) == 0 {
		t.Error("the runtime has no auxiliary vector")
	}
}
