// Package sysmem says how much memory this process can hope for, allocates large blocks, and writes sizes for people.
package sysmem

import "fmt"

// Text writes a size in decimal units.
func Text(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d bytes", n)
	}
	size, units := float64(n)/1000, "kMGTPE"
	for size >= 999.5 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %cB", size, units[0])
}
