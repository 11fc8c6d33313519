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

// estimate prints the vector instructions in each kernel's two inner loops, and
// the cycles that llvm-mca predicts for them, both per 256 multiply-adds.
// It is the means of tuning for a processor that is not at hand.
func estimate(out io.Writer, root string) error {
	dir, err := os.MkdirTemp("", "estimate")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	fmt.Fprintln(out, "| Kernel | Instructions | Batched | Processor model | Cycles | Batched |\n|---|---|---|---|---|---|")
	for _, k := range allKernels() {
		binary := filepath.Join(dir, k.arch)
		build := exec.Command("go", "build", "-C", root, "-o", binary, "./cmd/tritc")
		build.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+k.arch)
		if _, err := output(build); err != nil {
			return err
		}
		products := [2]int{1, 1}
		var loops [2][]string
		var counts [2]float64
		for i, routine := range []string{"dotRows", "dotTile"} {
			if loops[i], err = innerLoop(binary, routine+k.id); err != nil {
				return err
			}
			counts[i] = float64(vectorInstructions(loops[i])*256) / float64(products[i])
		}
		for _, model := range k.models {
			var cycles [2]float64
			for i, loop := range loops {
				if cycles[i], err = predictCycles(loop, k.arch, model); err != nil {
					return err
				}
				cycles[i] *= 256 / float64(products[i])
			}
			fmt.Fprintf(out, "| `%s` | %.0f | %.0f | %s | %.1f | %.1f |\n", strings.ToLower(k.id), counts[0], counts[1], model, cycles[0], cycles[1])
		}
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

// innerLoop returns the instructions that the routine's first backward branch repeats.
func innerLoop(binary, routine string) ([]string, error) {
	listing, err := output(exec.Command("llvm-objdump-19", "-d", "--no-show-raw-insn", "--disassemble-symbols=github.com/tritfmt/tritfmt."+routine+".abi0", binary))
	if err != nil {
		return nil, err
	}
	branch := regexp.MustCompile(`^(?:jne|b\.ne)\s+0x(\w+)`)
	var addresses, instructions []string
	for _, line := range regexp.MustCompile(`(?m)^ *([0-9a-f]+):\s+(.*)`).FindAllStringSubmatch(listing, -1) {
		if target := branch.FindStringSubmatch(line[2]); target != nil && slices.Contains(addresses, target[1]) {
			return instructions[slices.Index(addresses, target[1]):], nil
		}
		addresses, instructions = append(addresses, line[1]), append(instructions, line[2])
	}
	return nil, fmt.Errorf("%s has no loop", routine)
}

// vectorInstructions leaves out plain loads and stores.
func vectorInstructions(loop []string) (n int) {
	arithmetic := regexp.MustCompile(`\bvp\w+\s|\sv\d+\.`)
	for _, instruction := range loop {
		if arithmetic.MatchString(instruction) {
			n++
		}
	}
	return n
}

func predictCycles(loop []string, arch, model string) (float64, error) {
	const iterations = 200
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
