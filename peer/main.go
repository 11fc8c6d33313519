// Command peer times tritfmt beside llama.cpp in one process, on linux/amd64.
//
//	go run -C peer . -keep FOLDER
//
// Both sides get the same weights, each mapped from a file in its own format.
// They take turns, and every ratio is the median over the rounds. It needs a C
// compiler, about 20 GB of space, and npm unless -lib is given.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt"
)

type options struct {
	libDir, backend, kernel string
	previous, trained       string
	chart, dir              string
	rounds                  int
	limits                  *limits
}

func (o options) modelRounds() int { return (o.rounds + 4) / 5 }

type part struct {
	name    string
	compare func(options) ([]result, error)
}

func parts() []part {
	return []part{
		{"bitnet", compareBitNet},
		{"depth", compareAtDepth},
		{"bonsai", compareBonsai("Ternary-Bonsai", "1.7B")},
		{"bonsai2", compareBonsai("Bonsai 2", "2B")},
		{"maple", compareMaple},
		{"kernels", compareKernels},
		{"scoring", compareScoring},
		{"drafts", compareDrafts},
		{"release", compareReleases},
		{"9b", func(opts options) ([]result, error) { // only its files, for -keep
			_, err := bonsaiContest(opts, "Bonsai 2", "9B")
			return nil, err
		}},
	}
}

func main() {
	log.SetFlags(0)
	var opts options
	flag.StringVar(&opts.libDir, "lib", "", "a folder of llama.cpp's shared libraries (default: those of "+npmPackage+")")
	flag.StringVar(&opts.backend, "backend", "", "llama.cpp's CPU back end for the kernels, such as haswell (default: the fastest for each)")
	flag.StringVar(&opts.kernel, "kernel", tritfmt.Kernels()[0], "tritfmt's kernel")
	flag.StringVar(&opts.previous, "previous", "", `another build of tritc, for the part "release"`)
	flag.StringVar(&opts.trained, "trained", "", `the folder of a small chat model, for the part "drafts"`)
	flag.StringVar(&opts.chart, "chart", "", "draw the ratios in this SVG file")
	flag.StringVar(&opts.dir, "keep", "", "keep the weights in this folder, and use those that it has")
	flag.IntVar(&opts.rounds, "rounds", 25, "turns for each side; whole models take a fifth as many")
	only := flag.String("only", "bitnet,depth,bonsai,bonsai2,maple,kernels,scoring", "the parts to run; the others are drafts, release and 9b")
	flag.Parse()

	var chosen []part
	names := strings.Split(*only, ",")
	for _, p := range parts() {
		if slices.Contains(names, p.name) {
			chosen = append(chosen, p)
		}
	}
	if flag.NArg() > 0 || opts.rounds < 1 || len(chosen) != len(names) {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(opts, chosen); err != nil {
		log.Fatal(err)
	}
}

func run(opts options, chosen []part) (err error) {
	if opts.libDir == "" {
		if opts.libDir, err = fetchLibraries(); err != nil {
			return err
		}
	}
	if opts.dir == "" {
		if opts.dir, err = os.MkdirTemp("", "tritfmt-peer"); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, os.RemoveAll(opts.dir)) }()
	}
	if err := os.MkdirAll(opts.dir, 0o777); err != nil {
		return err
	}

	if opts.limits, err = newLimits(opts.dir); err != nil {
		return err
	}

	fmt.Printf("%s, %d CPUs, %s, kernel %s\n\n", cpuName(), runtime.NumCPU(), runtime.Version(), opts.kernel)
	var results []result
	for _, p := range chosen {
		start := time.Now()
		more, failed := p.compare(opts)
		log.Printf("%s took %.0f s", p.name, time.Since(start).Seconds())
		if failed != nil { // the other parts are still worth having
			err = cmp.Or(err, fmt.Errorf("%s: %w", p.name, failed))
			continue
		}
		results = append(results, more...)
	}
	fmt.Println()
	printTable(results)
	if opts.chart == "" || err != nil {
		return err
	}
	return os.WriteFile(opts.chart, drawChart(results), 0o666)
}
