package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/cmd/tritc/internal/stats"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

func infoCommand() command {
	return command{
		name:     "info",
		synopsis: "[--tensors] [--stats] [--plot SVG] [--json] FILE",
		summary:  "Describe a model, its file, and the trits and scales in it",
		details:  "Only --stats and --plot read the matrices.",
		example:  "tritc info --model bitnet.trit --tensors",
		define: func(flags *flag.FlagSet) action {
			asJSON, list := jsonFlag(flags), flags.Bool("tensors", false, "list every tensor, with a layer's experts together")
			withStats := flags.Bool("stats", false, "give each matrix's share of -1, 0 and +1, and its scales")
			plot := flags.String("plot", "", "draw those by layer and projection, into the file `SVG`")
			return modelAction(flags, func(c *console, path string, f *tritfmt.File) error {
				stat, err := os.Stat(path)
				if err != nil {
					return err
				}
				info, out := summarise(path, stat.Size(), f), bufio.NewWriter(c.stdout)
				if *withStats || *plot != "" {
					matrices, err := c.measure(f, path, *plot)
					if err != nil {
						return err
					}
					if *withStats {
						info.Stats = &matrices
					}
				}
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

	Grouped     int      `json:"grouped,omitempty"`
	ScaleBytes  int64    `json:"scale_bytes,omitempty"`
	Bundled     []string `json:"bundled,omitempty"`
	BundleBytes int64    `json:"bundle_bytes,omitempty"`

	Model   *modelInfo      `json:"model,omitempty"`
	Experts *expertsInfo    `json:"experts,omitempty"`
	Stats   *[]stats.Matrix `json:"stats,omitempty"`

	table  []tritfmt.Tensor
	groups map[string]int // the scales in a row, by the name of the trits
}

// tensorJSON is a tritfmt.Tensor with the names that tritc's JSON gives its fields.
type tensorJSON struct {
	Name   string  `json:"name"`
	Type   string  `json:"type"`
	Shape  []int   `json:"shape"`
	Scale  float32 `json:"scale"`
	Offset int64   `json:"offset"`
	Bytes  int64   `json:"bytes"`

	GroupCols int `json:"group_cols,omitempty"`
}

func newTensorJSON(t tritfmt.Tensor) *tensorJSON {
	if t.Name == "" {
		return nil
	}
	return &tensorJSON{t.Name, t.Type.String(), t.Shape, t.Scale, t.Offset, t.Size, 0}
}

func summarise(path string, size int64, f *tritfmt.File) fileInfo {
	var config struct {
		ModelType string `json:"model_type"`
	}
	_ = pyjson.Unmarshal(f.Config(), &config) // a config need not be JSON
	info := fileInfo{File: path, Version: 1, Bytes: size, ConfigBytes: len(f.Config()), ModelType: config.ModelType, table: f.Tensors()}
	info.Tensors, info.groups = len(info.table), make(map[string]int)
	info.Model = describeModel(f)
	info.Experts = summariseExperts(f.Config(), info.table)
	for _, t := range info.table {
		weight, isHalf := arch.MatrixOf(t.Name)
		if t.Type == tritfmt.Trit {
			info.Matrices++
			info.Weights += int64(t.Shape[0]) * int64(t.Shape[1])
			info.TernaryBytes += t.Size
			continue
		}
		info.DenseBytes += t.Size
		if file, bundled := strings.CutPrefix(t.Name, bundle.Prefix); bundled {
			info.Bundled = append(info.Bundled, file)
			info.BundleBytes += t.Size
		} else if isHalf && t.Name == weight+arch.ScalesOf {
			info.Grouped++
			info.ScaleBytes += t.Size
			info.groups[weight+arch.TritsOf] = t.Shape[len(t.Shape)-1]
		}
	}
	return info
}

// groupCols returns how many columns of a tensor share a scale, or 0 if it has no scale groups.
func (info fileInfo) groupCols(t tritfmt.Tensor) int {
	if groups := info.groups[t.Name]; groups > 0 && t.Type == tritfmt.Trit {
		return t.Shape[1] / groups
	}
	return 0
}

func (info fileInfo) print(w io.Writer, list bool) {
	fmt.Fprintf(w, "%s: .trit version %d, %s\n", printable(info.File), info.Version, byteCount(info.Bytes))
	if info.Model != nil {
		info.Model.print(w)
	} else if info.ModelType != "" {
		fmt.Fprintf(w, "model    %s\n", printable(info.ModelType))
	}
	fmt.Fprintf(w, "config   %s\n", byteCount(int64(info.ConfigBytes)))
	fmt.Fprintf(w, "tensors  %d\n", info.Tensors)
	fmt.Fprintf(w, "ternary  %d, with %d weights in %s\n", info.Matrices, info.Weights, byteCount(info.TernaryBytes))
	if info.Grouped > 0 {
		fmt.Fprintf(w, "scales   %d, in %s, for the matrices with scale groups\n", info.Grouped, byteCount(info.ScaleBytes))
	}
	fmt.Fprintf(w, "dense    %d, in %s\n", info.Tensors-info.Matrices-info.Grouped-len(info.Bundled), byteCount(info.DenseBytes-info.ScaleBytes-info.BundleBytes))
	if info.Experts != nil {
		fmt.Fprintf(w, "experts  %v\n", info.Experts)
	}
	if info.Bundled != nil {
		fmt.Fprintf(w, "bundled  %d, in %s: %s\n", len(info.Bundled), byteCount(info.BundleBytes), printable(strings.Join(info.Bundled, ", ")))
	}
	const widestName = 64
	width := len("name")
	for _, t := range info.table {
		width = max(width, min(len(t.Name), widestName))
	}
	if list {
		info.printTable(w, width)
	}
	if info.Stats != nil {
		printStats(w, *info.Stats, width)
	}
}

func (info fileInfo) printTable(w io.Writer, width int) {
	const row = "%-*s  %-4v  %-12v  %-13v  %10v\n"
	fmt.Fprintf(w, "\n"+row, width, "name", "type", "shape", "scale", "bytes")
	for r := range info.rows() {
		fmt.Fprintf(w, row, width, printable(r.name), r.dtype, r.shape, r.scale, r.size)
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
		entry := newTensorJSON(t)
		entry.GroupCols = info.groupCols(t)
		fmt.Fprintf(w, "%s\n%s", separator, toJSON(entry))
		separator = ","
	}
	fmt.Fprintln(w, "]}")
}
