package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// pairOf returns the two tensors of x.weight, which has 128 columns: 32 of -1, 32 of 0, then +1.
func pairOf(scales ...float32) []row {
	trits := slices.Concat(slices.Repeat([]float32{-1}, 32), make([]float32, 32), slices.Repeat([]float32{1}, 64))
	return []row{{"x.weight.scales", tritfmt.F32, 1, scales}, {"x.weight.trits", tritfmt.Trit, 1, trits}}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestCommandsUnderstandPairs(t *testing.T) {
	path := writeModel(t, "{}", pairOf(1, 3)...)
	stdout, _ := tritc(t, exitOK, "info", "--tensors", "--stats", path)
	wantText(t, oneLine(stdout), "scales 1, in 8 bytes", "dense 0,", "x.weight.trits trit 1x128 one per 64", "x.weight 25.0% 25.0% 50.0% 2, from 1 to 3, one per 64")
	stdout, _ = tritc(t, exitOK, "info", "--tensors", "--stats", "--json", path)
	wantText(t, stdout, `"grouped":1,"scale_bytes":8`, `"bytes":32,"group_cols":64}`,
		`"stats":[{"name":"x.weight","minus":32,"zero":32,"plus":64,"min_scale":1,"mean_scale":2,"max_scale":3,"group_cols":64}]`)
	if !json.Valid([]byte(stdout)) {
		t.Errorf("not JSON: %s", stdout)
	}
	stdout, _ = tritc(t, exitOK, "verify", path)
	wantText(t, stdout, "1 ternary (1 with scale groups)")
	stdout, _ = tritc(t, exitOK, "dump", path)
	wantText(t, stdout, `the trits of "x.weight", in groups of 64 columns`, `the scales of "x.weight", 2 to a row`)

	stdout, _ = tritc(t, exitFailed, "diff", path, writeModel(t, "{}", pairOf(1, 3.5)...))
	wantText(t, stdout, "x.weight: 64 of 128 values differ, largest error 0.5\ntensors: 0 identical, 1 different")
	single := writeModel(t, "{}", row{"x.weight", tritfmt.Trit, 2, pairOf()[1].values})
	for _, same := range [][]float32{{2}, {2, 2}} {
		tritc(t, exitOK, "diff", single, writeModel(t, "{}", pairOf(same...)...))
	}
	stdout, _ = tritc(t, exitFailed, "diff", path, writeModel(t, "{}"))
	wantText(t, stdout, "x.weight: missing", "1 different")
}

func TestCommandsRefuseBrokenPairs(t *testing.T) {
	for says, rows := range map[string][]row{
		"-1": pairOf(1, -1), "NaN": pairOf(float32(math.NaN())), "3 groups": pairOf(1, 1, 1),
		`"x.weight.scales" is missing`: pairOf(1)[1:], `"x.weight.trits" is missing`: pairOf(1)[:1],
	} {
		path := writeModel(t, "{}", rows...)
		for _, args := range [][]string{{"verify", path}, {"dump", path}, {"diff", path, path}, {"info", "--stats", path}} {
			_, stderr := tritc(t, exitFailed, args...)
			wantText(t, stderr, path, "x.weight", says)
		}
		tritc(t, exitOK, "info", "--tensors", path)
	}
}

func TestCommandsUnderstandBundles(t *testing.T) {
	bundled := func(input string) string {
		path := filepath.Join(t.TempDir(), "m.trit")
		stdout, _ := tritc(t, exitOK, "convert", "--bundle", "--input", input, "--output", path)
		wantText(t, stdout, "bundled the tokenizer's 3 files")
		return path
	}
	files := ct.Snapshot(t, testdata+"models/packed")
	files["generation_config.json"] = []byte("{}")
	path := bundled(testdata + "models/packed")
	stdout, _ := tritc(t, exitOK, "info", path)
	wantText(t, stdout, "generation_config.json, tokenizer.json, tokenizer_config.json")
	stdout, _ = tritc(t, exitFailed, "diff", path, bundled(ct.Folder(t, files)))
	wantText(t, stdout, "tokenizer/generation_config.json: the contents differ", "1 different")
	_, stderr := tritc(t, exitFailed, "verify", writeModel(t, "{}", row{"tokenizer/tokenizer.json", tritfmt.BF16, 1, []float32{1}}))
	wantText(t, stderr, "tokenizer/tokenizer.json")
}

func TestPlot(t *testing.T) {
	const hostile = "<script>&\x00\"]]>"
	path := writeModel(t, "{}",
		row{"layers.10.q.weight", tritfmt.Trit, 1, []float32{-1, -1, -1, 1}}, row{"layers.2.q.weight", tritfmt.Trit, 2, []float32{-1, 0, 0, 0}},
		row{"z" + hostile, tritfmt.Trit, 1, []float32{1}})
	picture := filepath.Join(t.TempDir(), "m.svg")
	tritc(t, exitOK, "info", path, "--plot", picture)
	var svg struct {
		Groups []struct {
			Title string `xml:"title"`
			Bars  []struct {
				X      float64 `xml:"x,attr"`
				Height float64 `xml:"height,attr"`
			} `xml:"rect"`
			Dot struct {
				Y float64 `xml:"cy,attr"`
			} `xml:"circle"`
		} `xml:"g"`
	}
	testkit.Check(t, xml.Unmarshal(ct.ReadFile(t, picture), &svg))
	var titles []string
	drawn := svg.Groups[:0]
	for _, g := range svg.Groups {
		if g.Title != "" {
			titles, drawn = append(titles, g.Title), append(drawn, g)
		}
	}
	wantText(t, strings.Join(titles, "\n"), "z<script>&\ufffd\"]]>: ", "layers.2.q.weight: 25.0% −1, 75.0% 0, 0.0% +1; scale 2\nlayers.10")
	early, late := drawn[1], drawn[2]
	if early.Bars[0].X >= late.Bars[0].X || 3*early.Bars[0].Height != late.Bars[0].Height || early.Bars[2].Height != 0 || early.Dot.Y >= late.Dot.Y {
		t.Errorf("layer 2 is drawn as %+v, and layer 10 as %+v", early, late)
	}

	before := ct.Snapshot(t, filepath.Dir(path))
	_, stderr := tritc(t, exitFailed, "info", path, "--plot", path)
	wantText(t, stderr, "replace the model")
	ct.WantFiles(t, filepath.Dir(path), before)
	_, stderr = tritc(t, exitFailed, "info", writeModel(t, "{}"), "--plot", picture)
	wantText(t, stderr, "no ternary matrix")
}

func TestInfoSumsUpExperts(t *testing.T) {
	const experts = "model.layers.0.mlp.experts."
	path := writeModel(t, "{}",
		row{experts + "0.up_proj.weight", tritfmt.Trit, 1, []float32{1, 1, 0, -1}},
		row{experts + "1.up_proj.weight", tritfmt.Trit, 3, []float32{1, 1, 1, 1}},
		row{experts + "2.up_proj.weight", tritfmt.Trit, 1e-8, []float32{0, 0, 0, 0}},
		row{experts + "3.up_proj.weight", tritfmt.F32, 1, []float32{1, 2, 3, 4}})
	stdout, _ := tritc(t, exitOK, "info", "--tensors", "--stats", "--plot", filepath.Join(t.TempDir(), "p.svg"), path)
	wantText(t, oneLine(stdout), "experts 4 in each of 1 layers, with 16 weights in 64 bytes",
		experts+"*.up_proj.weight trit 3x1x4 one each 48 "+experts+"*.up_proj.weight f32 1x1x4 1 16",
		experts+"*.up_proj.weight 8.3% 41.7% 50.0% 2, from 1 to 3, one per expert")
	if strings.Contains(stdout, experts+"1.") {
		t.Errorf("an expert is listed:\n%s", stdout)
	}

	maple := filepath.Join(t.TempDir(), "m.trit")
	tritc(t, exitOK, "convert", "--input", "../../testdata/models/maple/tq2_0.gguf", "--output", maple)
	stdout, _ = tritc(t, exitOK, "info", "--tensors", "--json", maple)
	const weights, bytes = 4 * 8 * 3 * 256 * 256, 4 * 8 * 3 * 256 * (64 + 2)
	wantText(t, stdout, fmt.Sprintf(`"experts":{"layers":4,"count":8,"used":3,"weights":%d,"bytes":%d}`, weights, bytes), experts+"7.up_proj.weight.trits")
}
