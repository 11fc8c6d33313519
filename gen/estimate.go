package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A hotLoop is the inner loop that a kind of product spends its time in.
type hotLoop struct {
	routine  routine
	index    int // among the routine's inner loops; cases emits the highest value first
	products int // multiply-adds in an iteration
}

// hotLoops returns a loop for each column of the table.
func hotLoops(k kernel) []hotLoop {
	named := func(name string, index, products int) hotLoop {
		all := slices.Concat(matVecRoutines(), passRoutines(), tileRoutines(), tableRoutines(), groupedRoutines())
		return hotLoop{all[slices.IndexFunc(all, func(r routine) bool { return r.name == name })], index, products}
	}
	pass := k.passStreams(4) * k.chunkCols()
	lookUps := tableRows * blockCols * k.tableVectors()
	many, manyGrouped := named("addEntries", 0, lookUps), named("scaleEntries", 1, lookUps)
	if k.tileRegs > 0 {
		many = named("dotTile", 0, k.tileRows()*blockCols*k.tileVectors)
		manyGrouped = named("dotGroupedTile", 0, k.tileRows()*blockCols*k.groupedTileVectors)
	}
	return []hotLoop{
		named("dotRows", 0, streams*k.chunkCols()), named("dotPass", k.passVectors()-4, 4*pass), many,
		named("dotGroupedRows", 0, streams*k.chunkCols()), named("dotGroupedPass", k.groupedVectors()-4, 4*pass), manyGrouped,
	}
}

// estimate prints the cycles that llvm-mca predicts for each kernel's inner loops,
// and the instructions in them, both per 256 multiply-adds. It is the means of
// tuning for a processor that is not at hand.
func estimate(out io.Writer, root string) error {
	dir, err := os.MkdirTemp("", "estimate")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fmt.Fprintln(out, "| Kernel | Processor model | One vector | Four | Many | One, scale groups | Four, scale groups | Many, scale groups |\n|---|---|---|---|---|---|---|---|")
	for _, arch := range []string{"amd64", "arm64"} {
		binary := filepath.Join(dir, arch)
		build := exec.Command("go", "test", "-C", root, "-c", "-o", binary, ".")
		build.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch)
		if _, err := output(build); err != nil {
			return err
		}
		for _, k := range kernelsOf(arch) {
			if err := estimateKernel(out, binary, k); err != nil {
				return err
			}
		}
	}
	return nil
}

func estimateKernel(out io.Writer, binary string, k kernel) error {
	for _, model := range k.models {
		fmt.Fprintf(out, "| `%s` | %s |", strings.ToLower(k.id), model)
		for _, hot := range hotLoops(k) {
			loop, err := innerLoop(binary, hot.routine.name+hot.routine.suffix(k), hot.index)
			if err != nil {
				return err
			}
			cycles, err := predictCycles(loop, k.arch, model)
			if err != nil {
				return err
			}
			share := 256 / float64(hot.products)
			fmt.Fprintf(out, " %.1f (%.0f) |", share*cycles, share*float64(len(loop)))
		}
		fmt.Fprintln(out)
	}
	return nil
}

func output(cmd *exec.Cmd) (string, error) {
	var messages bytes.Buffer
	cmd.Stderr = &messages
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &messages)
	}
	return string(text), nil
}

// innerLoop returns the instructions of one of the routine's loops that have none inside them.
func innerLoop(binary, routine string, index int) ([]string, error) {
	const module = "github.com/tritfmt/tritfmt"
	symbols := module + "." + routine + ".abi0," + module + "/internal/kernel/ternary." + routine + ".abi0" // it is in one of them
	listing, err := output(exec.Command("llvm-objdump-19", "-d", "--no-show-raw-insn", "--disassemble-symbols="+symbols, binary))
	if err != nil {
		return nil, err
	}
	branch := regexp.MustCompile(`^(?:jne|b\.ne)\s+0x(\w+)`)
	var addresses, instructions []string
	for _, line := range regexp.MustCompile(`(?m)^ *([0-9a-f]+):\s+(.*)`).FindAllStringSubmatch(listing, -1) {
		if target := branch.FindStringSubmatch(line[2]); target != nil && slices.Contains(addresses, target[1]) {
			if index--; index < 0 {
				return instructions[slices.Index(addresses, target[1]):], nil
			}
			addresses, instructions = nil, nil // so that no enclosing loop is found
			continue
		}
		addresses, instructions = append(addresses, line[1]), append(instructions, line[2])
	}
	return nil, fmt.Errorf("%s has too few loops", routine)
}

func predictCycles(loop []string, arch, model string) (float64, error) {
	const iterations = 100
	triple := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	mca := exec.Command("llvm-mca-19", "-mtriple="+triple, "-mcpu="+model, fmt.Sprint("-iterations=", iterations))
	mca.Stdin = strings.NewReader(strings.Join(loop, "\n"))
	report, err := output(mca)
	if err != nil {
		return 0, err
	}
	_, report, _ = strings.Cut(report, "Total Cycles:")
	report, _, _ = strings.Cut(report, "\n")
	total, err := strconv.ParseFloat(strings.TrimSpace(report), 64)
	return total / iterations, err
}
