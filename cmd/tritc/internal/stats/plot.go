package stats

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// The picture has a row for each kind of projection, and two panels in a row:
//
//	label   | a stacked bar of shares for each layer |   axis | a dot and a range for each layer's scales |
const (
	labelWidth, panelWidth, axisWidth = 200, 380, 70
	sharesLeft, scalesLeft            = labelWidth, labelWidth + panelWidth + axisWidth
	pictureWidth                      = scalesLeft + panelWidth + 20

	headHeight, panelHeight, rowHeight, footHeight = 78, 52, 66, 36

	// The colours stay apart for readers who confuse red and green.
	minusColour, zeroColour, plusColour, scaleColour = "#0072b2", "#d9d9d9", "#e69f00", "#333"

	maxRows, maxMatrices = 100, 10000
)

// A row is the matrices of one module, through the layers.
type row struct {
	module   string
	matrices []Matrix
}

type plot struct {
	bytes.Buffer
	layers []int // those that have a matrix, in order
}

// Plot draws matrices by layer and projection, as an SVG file.
func Plot(title string, matrices []Matrix) ([]byte, error) {
	rows, layers := arrange(matrices)
	if len(rows) == 0 {
		return nil, errors.New("there is no ternary matrix to plot")
	}
	if len(rows) > maxRows || len(matrices) > maxMatrices {
		return nil, fmt.Errorf("%d matrices of %d kinds are too many to plot; the limits are %d and %d", len(matrices), len(rows), maxMatrices, maxRows)
	}
	p := &plot{layers: layers}
	bottom := headHeight + len(rows)*rowHeight
	p.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`,
		pictureWidth, bottom+footHeight)
	p.printf(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	p.head(title)
	for i, r := range rows {
		p.row(r, float64(headHeight+i*rowHeight))
	}
	p.layerAxis(sharesLeft, bottom)
	p.layerAxis(scalesLeft, bottom)
	p.printf(`</svg>`)
	return p.Bytes(), nil
}

// arrange returns the rows, those outside the layers first, and the layers.
func arrange(matrices []Matrix) ([]row, []int) {
	type key struct {
		inLayer int // 0 or 1
		module  string
	}
	byKey, layers := make(map[key][]Matrix), make(map[int]bool)
	for _, m := range matrices {
		layer, module := place(m.Name)
		k := key{min(layer+1, 1), module}
		if byKey[k] = append(byKey[k], m); layer >= 0 {
			layers[layer] = true
		}
	}
	var rows []row
	for _, k := range slices.SortedFunc(maps.Keys(byKey), func(a, b key) int { return cmp.Or(a.inLayer-b.inLayer, strings.Compare(a.module, b.module)) }) {
		rows = append(rows, row{k.module, byKey[k]})
	}
	return rows, slices.Sorted(maps.Keys(layers))
}

func (p *plot) printf(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// escaped keeps a file's text from being read as markup.
func escaped(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder takes every write
	return b.String()
}

func (p *plot) head(title string) {
	const y = headHeight - 16
	p.printf(`<title>%s</title><text x="20" y="30" font-size="17" font-weight="bold">%[1]s</text>`, escaped(title))
	p.printf(`<text x="%d" y="%d" font-weight="bold">Share of the weights</text>`, sharesLeft, y)
	for i, key := range [...][2]string{{minusColour, "−1"}, {zeroColour, "0"}, {plusColour, "+1"}} {
		x := sharesLeft + panelWidth - 135 + 48*i
		p.printf(`<rect x="%d" y="%d" width="11" height="11" fill="%s"/><text x="%d" y="%d">%s</text>`, x, y-10, key[0], x+15, y, key[1])
	}
	p.printf(`<text x="%d" y="%d" font-weight="bold">Scale</text>`, scalesLeft, y)
	p.printf(`<text x="%d" y="%d" text-anchor="end">mean, and the range of any groups</text>`, scalesLeft+panelWidth, y)
}

// column returns the left edge and the width of a layer within a panel.
// A matrix outside the layers has the whole panel.
func (p *plot) column(layer int) (x, width float64) {
	i, found := slices.BinarySearch(p.layers, layer)
	if !found {
		return 0, panelWidth
	}
	width = panelWidth / float64(len(p.layers))
	return float64(i) * width, width
}

func (p *plot) row(r row, top float64) {
	const longestLabel = 28
	label := []rune(r.module)
	if len(label) > longestLabel {
		label = append([]rune("…"), label[len(label)-longestLabel+1:]...)
	}
	bottom := top + panelHeight
	p.printf(`<text x="%d" y="%.1f" text-anchor="end">%s</text>`, labelWidth-10, top+panelHeight/2+4, escaped(string(label)))

	var largest float64
	for _, m := range r.matrices {
		largest = max(largest, float64(m.MaxScale))
	}
	limit := roundUp(largest)
	p.printf(`<rect x="%d" y="%.1f" width="%d" height="%d" fill="#f5f5f5"/>`, scalesLeft, top, panelWidth, panelHeight)
	p.printf(`<g text-anchor="end" font-size="10" fill="#666"><text x="%d" y="%.1f">%.3g</text><text x="%[1]d" y="%.1[4]f">0</text></g>`, scalesLeft-5, top+8, limit, bottom)
	height := func(scale float32) float64 { return bottom - panelHeight*float64(scale)/limit }

	for _, m := range r.matrices {
		layer, _ := place(m.Name)
		x, width := p.column(layer)
		minus, zero, plus := m.Shares()
		p.printf(`<g><title>%s: %.1f%% −1, %.1f%% 0, %.1f%% +1; scale %s</title>`, escaped(m.Name), 100*minus, 100*zero, 100*plus, m.ScaleText())
		gap, y := min(width/10, 2), bottom
		for i, colour := range [...]string{minusColour, zeroColour, plusColour} {
			size := panelHeight * [...]float64{minus, zero, plus}[i]
			y -= size
			p.printf(`<rect x="%.2f" y="%.2f" width="%.2f" height="%.2f" fill="%s"/>`, sharesLeft+x+gap/2, y, width-gap, size, colour)
		}
		middle := scalesLeft + x + width/2
		if m.GroupCols > 0 || m.Experts > 0 {
			p.printf(`<path d="M%.2f %.2fV%.2f" stroke="#999" stroke-width="1.5"/>`, middle, height(m.MinScale), height(m.MaxScale))
		}
		p.printf(`<circle cx="%.2f" cy="%.2f" r="2.5" fill="%s"/></g>`, middle, height(m.MeanScale), scaleColour)
	}
}

// roundUp returns the first of 1, 2 and 5 times a power of ten that is at least x.
func roundUp(x float64) float64 {
	if x == 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, step := range [...]float64{1, 2, 5} {
		if step*power >= x {
			return step * power
		}
	}
	return 10 * power
}

func (p *plot) layerAxis(left, bottom int) {
	const mostLabels = 12
	if len(p.layers) == 0 {
		return
	}
	for i, step := 0, int(roundUp(math.Ceil(float64(len(p.layers))/mostLabels))); i < len(p.layers); i += step {
		x, width := p.column(p.layers[i])
		p.printf(`<text x="%.2f" y="%d" text-anchor="middle">%d</text>`, float64(left)+x+width/2, bottom+2, p.layers[i])
	}
	p.printf(`<text x="%d" y="%d" text-anchor="middle">layer</text>`, left+panelWidth/2, bottom+20)
}
