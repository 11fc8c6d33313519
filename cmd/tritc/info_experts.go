package main

import (
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
)

// expertsInfo sums up the experts of a mixture.
type expertsInfo struct {
	Layers  int   `json:"layers"`
	Count   int   `json:"count"`          // in a layer
	Used    int   `json:"used,omitempty"` // for a token, if the config says
	Weights int64 `json:"weights"`
	Bytes   int64 `json:"bytes"`
}

// summariseExperts returns nil for a file that has none.
func summariseExperts(config []byte, table []tritfmt.Tensor) *expertsInfo {
	var info expertsInfo
	layers := make(map[string]bool)
	for _, t := range table {
		stack, expert, isExpert := arch.StackOf(t.Name)
		if !isExpert {
			continue
		}
		layer, _, _ := strings.Cut(stack, ".mlp.")
		layers[layer] = true
		info.Count = max(info.Count, expert+1)
		info.Bytes += t.Size
		if len(t.Shape) == 2 && !strings.HasSuffix(t.Name, arch.ScalesOf) {
			info.Weights += int64(t.Shape[0]) * int64(t.Shape[1])
		}
	}
	if info.Layers = len(layers); info.Layers == 0 {
		return nil
	}
	if c, err := arch.Parse(config); err == nil {
		info.Used = c.Experts.Used
	}
	return &info
}

func (e *expertsInfo) String() string {
	text := fmt.Sprintf("%d in each of %d layers, with %d weights in %s", e.Count, e.Layers, e.Weights, byteCount(e.Bytes))
	if e.Used > 0 {
		text += fmt.Sprintf("; a token uses %d in each, or %s", e.Used, byteCount(e.Bytes/int64(e.Count)*int64(e.Used)))
	}
	return text
}

// A tableRow is a tensor, or all those of a layer's experts that look alike.
type tableRow struct {
	name, shape, scale string
	dtype              tritfmt.DType
	experts            int // 0 for any other tensor
	size               int64
}

// rows returns the table in the file's order, where each stack of experts has the place of its first.
func (info fileInfo) rows() iter.Seq[tableRow] {
	describe := func(t tritfmt.Tensor) (row tableRow, isExpert bool) {
		row = tableRow{name: t.Name, shape: shapeText(t.Shape), scale: fmt.Sprint(t.Scale), dtype: t.Type}
		name, isExpert := arch.AnyExpert(t.Name)
		if isExpert {
			row.name = name
		}
		if cols := info.groupCols(t); cols > 0 {
			row.scale = fmt.Sprint("one per ", cols)
		} else if isExpert && t.Type == tritfmt.Trit {
			row.scale = "one each"
		}
		return row, isExpert
	}
	stacks := make(map[tableRow]tableRow) // the sum for each description
	for _, t := range info.table {
		if row, isExpert := describe(t); isExpert {
			sum := cmp.Or(stacks[row], row)
			sum.experts++
			sum.size += t.Size
			stacks[row] = sum
		}
	}
	return func(yield func(tableRow) bool) {
		for _, t := range info.table {
			row, isExpert := describe(t)
			if !isExpert {
				row.size = t.Size
			} else if sum, isFirst := stacks[row]; isFirst {
				delete(stacks, row)
				row = sum
				row.shape = fmt.Sprintf("%dx%s", sum.experts, sum.shape)
			} else {
				continue
			}
			if !yield(row) {
				return
			}
		}
	}
}
