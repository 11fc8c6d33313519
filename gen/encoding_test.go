package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// An encoded is an instruction that this program encodes itself, and what its comment claims it is.
type encoded struct {
	code    []byte
	comment string
}

// disassemble returns LLVM's reading of each instruction, with single spaces.
func disassemble(t *testing.T, instructions []encoded, flags ...string) []string {
	if len(instructions) == 0 {
		t.Fatal("found no instructions")
	}
	tool, err := exec.LookPath("llvm-mc-19")
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	var input strings.Builder
	for _, in := range instructions {
		fmt.Fprintf(&input, "% #x\n", in.code)
	}
	cmd := exec.Command(tool, append(flags, "--disassemble")...)
	cmd.Stdin = strings.NewReader(input.String())
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line := range strings.Lines(string(out)) {
		if line = strings.Join(strings.Fields(line), " "); line != ".text" {
			lines = append(lines, line)
		}
	}
	if len(lines) != len(instructions) {
		t.Fatalf("%d instructions were read as %d", len(instructions), len(lines))
	}
	return lines
}

// generated returns the generated files whose names have the given ending.
func generated(t *testing.T, suffix string) (text string) {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range files {
		if strings.HasSuffix(name, suffix) {
			text += string(file)
		}
	}
	return text
}

func littleEndian(hex string) []byte {
	value, _ := strconv.ParseUint(hex, 16, 32)
	return binary.LittleEndian.AppendUint32(nil, uint32(value))[:len(hex)/2]
}

func TestARM64WordsMatchTheirMnemonics(t *testing.T) {
	var words []encoded
	text := generated(t, "_arm64.s")
	for _, m := range regexp.MustCompile(`WORD \$0x(\w+) // (.*)`).FindAllStringSubmatch(text, -1) {
		words = append(words, encoded{littleEndian(m[1]), m[2]})
	}
	for i, got := range disassemble(t, words, "-triple=aarch64", "-mattr=+dotprod,+i8mm") {
		if got != words[i].comment {
			t.Errorf("% x is %q, not %q", words[i].code, got, words[i].comment)
		}
	}
}

func TestVEXDotProductsMatchTheirComments(t *testing.T) {
	var dots []encoded
	for _, m := range regexp.MustCompile(`// (VPDPBUSD .*) \(VEX\)((?:\s+(?:LONG|BYTE) +\$0x\w+)+)`).FindAllStringSubmatch(generated(t, "_amd64.s"), -1) {
		dot := encoded{comment: m[1]}
		for _, hex := range regexp.MustCompile(`0x(\w+)`).FindAllStringSubmatch(m[2], -1) {
			dot.code = append(dot.code, littleEndian(hex[1])...)
		}
		dots = append(dots, dot)
	}
	goSyntax := strings.NewReplacer("{vex} ", "", "%ymm", "Y", "%rb", "B", "%rc", "C", "%rd", "D", "%rs", "S", "%", "")
	for i, got := range disassemble(t, dots, "-triple=x86_64") {
		if !strings.HasPrefix(got, "{vex}") || strings.ToUpper(goSyntax.Replace(got)) != dots[i].comment {
			t.Errorf("% x is %q, not %q", dots[i].code, got, dots[i].comment)
		}
	}
}
