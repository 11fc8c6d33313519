// Command peer times tritfmt beside llama.cpp in one process, on linux/amd64.
//
//	go run -C peer .
//
// Both sides get the same weights, each mapped from a file in its own format.
// They take turns, and every ratio is the median over the rounds. It needs a C
// compiler, about 5 GB of temporary space, and npm unless -lib is given.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"

	"github.com/tritfmt/tritfmt"
)

type options struct {
	libDir, backend, kernel, only, chart, keep string
	rounds                                     int
}

func main() {
	log.SetFlags(0)
	var opts options
	flag.StringVar(&opts.libDir, "lib", "", "a folder of llama.cpp's shared libraries (default: those of "+npmPackage+")")
	flag.StringVar(&opts.backend, "backend", "", "llama.cpp's CPU back end for the kernels, such as haswell (default: the fastest for each)")
	flag.StringVar(&opts.kernel, "kernel", tritfmt.Kernels()[0], "tritfmt's kernel")
	flag.StringVar(&opts.only, "only", "", `"kernels" or "model"`)
	flag.StringVar(&opts.chart, "chart", "", "draw the ratios in this SVG file")
	flag.StringVar(&opts.keep, "keep", "", "write the weights in this folder, and leave them there")
	flag.IntVar(&opts.rounds, "rounds", 45, "turns for each side; whole models take a third as many")
	flag.Parse()
	if flag.NArg() > 0 || opts.rounds < 1 || opts.only != "" && opts.only != "kernels" && opts.only != "model" {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		log.Fatal(err)
	}
}

func run(opts options) (err error) {
	if opts.libDir == "" {
		if opts.libDir, err = fetchLibraries(); err != nil {
			return err
		}
	}
	dir := opts.keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "tritfmt-peer"); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
	}

	fmt.Printf("%s, %d CPUs, %s, kernel %s\n\n", cpuName(), runtime.NumCPU(), runtime.Version(), opts.kernel)
	var results []result
	for _, part := range []struct {
		name    string
		compare func(opts options, dir string) ([]result, error)
	}{{"kernels", compareKernels}, {"model", compareModels}} {
		if opts.only == "" || opts.only == part.name {
			more, err := part.compare(opts, dir)
			if err != nil {
				return err
			}
			results = append(results, more...)
		}
	}
	printTable(results)
	if opts.chart == "" {
		return nil
	}
	return os.WriteFile(opts.chart, drawChart(results), 0o666)
}
