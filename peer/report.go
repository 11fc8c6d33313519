package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A result compares tritfmt with something, round by round.
type result struct {
	work, against string
	amount        float64 // of work in one turn
	unit          string  // of amount per second
	ours, theirs  []time.Duration

	// With limits, each round also times the machine, on so many workers.
	limits  *limits
	workers int
	demand  demand   // of our turn
	machine []demand // what it could do in a second
}

// A turn does the work once, and returns how long the part that counts took.
type turn func() time.Duration

func timed(work func()) turn {
	return func() time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
}

// race warms both sides up, then alternates them, swapping who goes first.
func (r result) race(rounds int, ours, theirs turn) result {
	ours()
	theirs()
	for round := range rounds {
		if round%2 == 0 {
			r.theirs = append(r.theirs, theirs())
		}
		r.ours = append(r.ours, ours())
		if r.limits != nil {
			r.machine = append(r.machine, r.limits.measure(r.workers))
		}
		if round%2 == 1 {
			r.theirs = append(r.theirs, theirs())
		}
	}
	return r
}

// fastest returns the index of the turn with the best median. The slower half is
// dropped again and again, so the close calls get the most tries.
func fastest(turns []turn) int {
	times := make([][]time.Duration, len(turns))
	var left []int
	for i := range turns {
		left = append(left, i)
	}
	for ; len(left) > 1; left = left[:(len(left)+1)/2] {
		for range 3 {
			for _, i := range left {
				times[i] = append(times[i], turns[i]())
			}
		}
		slices.SortFunc(left, func(a, b int) int { return cmp.Compare(medianOf(times[a]), medianOf(times[b])) })
	}
	return left[0]
}

func medianOf[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// ratios returns the quartiles of how many times faster tritfmt was within a round.
func (r result) ratios() (low, median, high float64) {
	var all []float64
	for i := range r.ours {
		all = append(all, r.theirs[i].Seconds()/r.ours[i].Seconds())
	}
	slices.Sort(all)
	return all[len(all)/4], all[len(all)/2], all[len(all)-1-len(all)/4]
}

func (r result) rate(times []time.Duration) string {
	return fmt.Sprintf("%.1f %s", r.amount/medianOf(times).Seconds(), r.unit)
}

// share returns the median, over the rounds, of one kind of our work over what the machine could have done in that time.
func (r result) share(kind func(demand) float64) string {
	if r.limits == nil || kind(r.demand) == 0 {
		return ""
	}
	var shares []float64
	for i, machine := range r.machine {
		shares = append(shares, kind(r.demand)/r.ours[i].Seconds()/kind(machine))
	}
	return fmt.Sprintf("%.0f%%", 100*medianOf(shares))
}

func printTable(results []result) {
	fmt.Println("| Work | tritfmt | Against | Its speed | Ratio | Quartiles | Of a plain read | Of the peak |\n|---|---|---|---|---|---|---|---|")
	var reads, peaks []float64
	for _, r := range results {
		low, median, high := r.ratios()
		ofRead := r.share(func(d demand) float64 { return d.bytes })
		ofPeak := r.share(func(d demand) float64 { return d.products })
		fmt.Printf("| %s | %s | %s | %s | **%.2f** | %.2f-%.2f | %s | %s |\n",
			r.work, r.rate(r.ours), r.against, r.rate(r.theirs), median, low, high, ofRead, ofPeak)
		for _, machine := range r.machine {
			if r.workers == threads {
				reads = append(reads, machine.bytes/1e9)
				peaks = append(peaks, machine.products/1e9)
			}
		}
	}
	if len(reads) > 0 {
		fmt.Printf("\nOn %d threads, a plain read gave %.0f GB/s (%.0f to %.0f), and the peak of %s %.0f billion products a second (%.0f to %.0f).\n",
			threads, medianOf(reads), slices.Min(reads), slices.Max(reads), peakInstruction(), medianOf(peaks), slices.Min(peaks), slices.Max(peaks))
	}
}

func cpuName() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	m := regexp.MustCompile(`cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)`).FindSubmatch(info)
	if m == nil {
		return "unknown CPU"
	}
	return fmt.Sprintf("%s (family %s, model %s)", m[3], m[1], m[2])
}

const againstLlama = "llama.cpp "

// drawChart draws a bar for each comparison with llama.cpp.
func drawChart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return !strings.HasPrefix(r.against, againstLlama) })
	const width, left, top, rowHeight, barRoom = 820, 340, 44, 30, 420
	longest := 1.0
	for _, r := range results {
		_, median, _ := r.ratios()
		longest = max(longest, median)
	}
	scale, bottom := barRoom/longest, top+rowHeight*len(results)

	var svg bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`, width, bottom+28)
	line(`<rect width="100%%" height="100%%" fill="white"/>`)
	line(`<text x="12" y="24" font-weight="bold">Speed relative to llama.cpp on %s</text>`, html.EscapeString(cpuName()))
	for i, r := range results {
		_, median, _ := r.ratios()
		y := top + i*rowHeight
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+16, html.EscapeString(r.work))
		line(`<rect x="%d" y="%d" width="%.0f" height="22" fill="#5b9bd5"/>`, left, y, median*scale)
		line(`<text x="%.0f" y="%d">%.2fx</text>`, left+median*scale+6, y+16, median)
	}
	line(`<path d="M%.0f %dV%d" stroke="black" stroke-dasharray="4 3"/>`, left+scale, top-6, bottom)
	line(`<text x="%.0f" y="%d" text-anchor="middle">llama.cpp</text>`, left+scale, bottom+16)
	line(`</svg>`)
	return svg.Bytes()
}
