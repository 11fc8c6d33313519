package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tritfmt/tritfmt"
)

func infoCommand() command {
	return command{
		name:     "info",
		synopsis: "[--tensors] [--json] FILE",
		summary:  "Describe a file from its header alone",
		example:  "tritc info --model bitnet.trit --tensors",
		define: func(flags *flag.FlagSet) action {
			asJSON, list := jsonFlag(flags), flags.Bool("tensors", false, "list every tensor")
			return modelAction(flags, func(c *console, path string, f *tritfmt.File) error {
				stat, err := os.Stat(path)
				if err != nil {
					return err
				}
				info, out := summarise(path, stat.Size(), f), bufio.NewWriter(c.stdout)
				if *asJSON {
					info.printJSON(out, *list)
				} else {
					info.print(out, *list)
				}
				return out.Flush()
			})
		},
	}
}

type fileInfo struct {
	File         string `json:"file"`
	Version      int    `json:"version"`
	Bytes        int64  `json:"bytes"`
	ConfigBytes  int    `json:"config_bytes"`
	ModelType    string `json:"model_type"`
	Tensors      int    `json:"tensors"`
	Matrices     int    `json:"matrices"`
	Weights      int64  `json:"weights"`
	TernaryBytes int64  `json:"ternary_bytes"`
	DenseBytes   int64  `json:"dense_bytes"`

	table []tritfmt.Tensor
}

// tensorJSON is a tritfmt.Tensor with the names that tritc's JSON gives its fields.
type tensorJSON struct {
	Name   string  `json:"name"`
	Type   string  `json:"type"`
	Shape  []int   `json:"shape"`
	Scale  float32 `json:"scale"`
	Offset int64   `json:"offset"`
	Bytes  int64   `json:"bytes"`
}

func newTensorJSON(t tritfmt.Tensor) *tensorJSON {
	if t.Name == "" {
		return nil
	}
	return &tensorJSON{t.Name, t.Type.String(), t.Shape, t.Scale, t.Offset, t.Size}
}

func summarise(path string, size int64, f *tritfmt.File) fileInfo {
	var config struct {
		ModelType string `json:"model_type"`
	}
	_ = json.Unmarshal(bytes.TrimPrefix(f.Config(), []byte("\ufeff")), &config) // a config need not be JSON
	info := fileInfo{File: path, Version: 1, Bytes: size, ConfigBytes: len(f.Config()), ModelType: config.ModelType, table: f.Tensors()}
	info.Tensors = len(info.table)
	for _, t := range info.table {
		if t.Type == tritfmt.Trit {
			info.Matrices++
			info.Weights += int64(t.Shape[0]) * int64(t.Shape[1])
			info.TernaryBytes += t.Size
		} else {
			info.DenseBytes += t.Size
		}
	}
	return info
}

func (info fileInfo) print(w io.Writer, list bool) {
	fmt.Fprintf(w, "%s: .trit version %d, %s\n", printable(info.File), info.Version, byteCount(info.Bytes))
	if info.ModelType != "" {
		fmt.Fprintf(w, "model    %s\n", printable(info.ModelType))
	}
	fmt.Fprintf(w, "config   %s\n", byteCount(int64(info.ConfigBytes)))
	fmt.Fprintf(w, "tensors  %d\n", info.Tensors)
	fmt.Fprintf(w, "ternary  %d, with %d weights in %s\n", info.Matrices, info.Weights, byteCount(info.TernaryBytes))
	fmt.Fprintf(w, "dense    %d, in %s\n", info.Tensors-info.Matrices, byteCount(info.DenseBytes))
	if !list {
		return
	}
	const row, widestName = "%-*s  %-4v  %-12v  %-13v  %10v\n", 64
	width := len("name")
	for _, t := range info.table {
		width = max(width, min(len(t.Name), widestName))
	}
	fmt.Fprintf(w, "\n"+row, width, "name", "type", "shape", "scale", "bytes")
	for _, t := range info.table {
		fmt.Fprintf(w, row, width, printable(t.Name), t.Type, shapeText(t.Shape), t.Scale, t.Size)
	}
}

// printJSON writes the table a tensor at a time, since it may have a million.
func (info fileInfo) printJSON(w io.Writer, list bool) {
	if !list {
		fmt.Fprintln(w, toJSON(info))
		return
	}
	fmt.Fprintf(w, `%s,"table":[`, strings.TrimSuffix(toJSON(info), "}"))
	separator := ""
	for _, t := range info.table {
		fmt.Fprintf(w, "%s\n%s", separator, toJSON(newTensorJSON(t)))
		separator = ","
	}
	fmt.Fprintln(w, "]}")
}
