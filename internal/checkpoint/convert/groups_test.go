package convert

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/checkpoint/safetensors"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const groupedFixture = testdata + "models/qwen3-grouped/"

// weightsOf returns a ternary matrix as the library reads it.
func weightsOf(t *testing.T, f *tritfmt.File, name string) ([]float32, *tritfmt.Grouped) {
	t.Helper()
	g, err := f.Grouped(name)
	testkit.Check(t, err)
	weights := make([]float32, g.Rows()*g.Cols())
	for r := range g.Rows() {
		testkit.Check(t, g.Row(weights[r*g.Cols():][:g.Cols()], r))
	}
	return weights, g
}

// wantSameTensors fails unless two files have the same table and the same payload.
func wantSameTensors(t *testing.T, a, b *tritfmt.File) {
	t.Helper()
	describe := func(f *tritfmt.File) (lines []string) {
		for _, tensor := range f.Tensors() {
			lines = append(lines, fmt.Sprint(tensor.Name, tensor.Type, tensor.Shape, tensor.Scale))
		}
		return lines
	}
	if !slices.Equal(describe(a), describe(b)) {
		t.Fatalf("the tables differ:\n%q\n%q", describe(a), describe(b))
	}
	for _, tensor := range a.Tensors() {
		if !bytes.Equal(storedBytes(a, tensor), storedBytes(b, tensor)) {
			t.Errorf("%s differs", tensor.Name)
		}
	}
}

func storedBytes(f *tritfmt.File, tensor tritfmt.Tensor) []byte {
	if tensor.Type == tritfmt.Trit {
		return testkit.Must(f.Matrix(tensor.Name)).Bytes()
	}
	return testkit.Must(f.Dense(tensor.Name)).Bytes()
}

func sourceTensors(t *testing.T, folder string) []checkpoint.Tensor {
	return testkit.Must(safetensors.Read(checkpoint.FromBytes(singleFile, ct.ReadFile(t, filepath.Join(folder, singleFile)))))
}

// mlx packs scale times trit as MLX does, in groups of 128.
func mlx(name string, shape []int, values []float32) []ct.Tensor {
	module := strings.TrimSuffix(name, ".weight")
	words := ct.Tensor{Name: name, Type: "U32", Shape: []int{shape[0], shape[1] / 16}}
	var scales, biases []float32
	for group := range slices.Chunk(values, 128) {
		scale := max(slices.Max(group), -slices.Min(group))
		scales, biases = append(scales, scale), append(biases, -scale)
		for sixteen := range slices.Chunk(group, 16) {
			var word uint32
			for i, v := range sixteen {
				word |= uint32(cmp.Compare(v, 0)+1) << (2 * i)
			}
			words.Data = binary.LittleEndian.AppendUint32(words.Data, word)
		}
	}
	groups := []int{shape[0], shape[1] / 128}
	return []ct.Tensor{words, ct.F32(module+".scales", groups, scales...), ct.F32(module+".biases", groups, biases...)}
}

func TestEveryContainerGivesTheSameTensors(t *testing.T) {
	want, result := converted(t, Options{Input: groupedFixture})
	if result.Matrices != 16 || result.Grouped != 16 || len(result.Warnings) > 0 {
		t.Errorf("the result is %+v", result)
	}
	var packed []ct.Tensor
	for _, source := range sourceTensors(t, groupedFixture) {
		values := ct.Values(t, source)
		if len(source.Shape) == 1 {
			packed = append(packed, ct.F32(source.Name, source.Shape, values...))
			continue
		}
		if got, g := weightsOf(t, want, source.Name); !slices.Equal(got, values) || g.GroupCols() != 128 {
			t.Errorf("%s has other weights, or groups of %d", source.Name, g.GroupCols())
		}
		packed = append(packed, mlx(source.Name, source.Shape, values)...)
	}
	inputs := map[string]string{"MLX": ct.Folder(t, folderOf(`{"model_type": "qwen3", "quantization_config": {"bits": 2, "group_size": 128}}`, packed...))}
	for _, name := range []string{"q2_0-g64", "q2_0-g128", "pq2_0", "ptq1_0"} {
		inputs[name] = groupedFixture + name + ".gguf"
	}
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			got, _ := converted(t, Options{Input: input})
			wantSameTensors(t, got, want)
		})
	}
}

// scaled returns random trits, some of them zero, times the scale that each position is given.
func scaled(rng *rand.Rand, rows, cols int, zeros float64, scale func(row, col int) float32) []float32 {
	values := make([]float32, rows*cols)
	for i := range values {
		if rng.Float64() >= zeros {
			values[i] = scale(i/cols, i%cols) * float32(2*rng.IntN(2)-1)
		}
	}
	return values
}

// widestGroup is the definition of a group's width, with no shortcuts.
func widestGroup(values []float32, cols int) int {
	for width := cols; width > 0; width-- {
		fits := cols%width == 0 && (width == cols || width%64 == 0)
		for start := 0; fits && start < len(values); start += width {
			magnitudes := map[float32]bool{0: true}
			for _, v := range values[start:][:width] {
				magnitudes[max(v, -v)] = true
			}
			fits = len(magnitudes) <= 2
		}
		if fits {
			return width
		}
	}
	return 0
}

func TestGroupsAreTheWidestThatFit(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	type layout struct{ rows, cols, band int }
	layouts := []layout{{3, 70, 70}, {2, 1792, 896}, {2, 2*spanLen + 128, 64}, {2, 3 * spanLen, 3 * spanLen / 2}, {spanLen/3 + 1, 192, 64}}
	for range 60 {
		band := 64 * (1 + rng.IntN(4))
		layouts = append(layouts, layout{2 + rng.IntN(2), band * (1 + rng.IntN(6)), band})
	}
	var tensors []ct.Tensor
	sources := make(map[string][]float32)
	for i, l := range layouts {
		// Some matrices are so sparse that wider groups fit too. BF16 holds only some scales.
		zeros, unit := []float64{0, 0.3, 0.9, 0.99}[i%4], []float32{0.25, 0.3}[i/4%2]
		name := fmt.Sprint(i, ".up_proj.weight")
		sources[name] = scaled(rng, l.rows, l.cols, zeros, func(row, col int) float32 { return unit * float32(1+(row+col/l.band)%7) })
		sources[name][0], sources[name][len(sources[name])-1] = unit, unit*float32(1+(l.rows-1+(l.cols-1)/l.band)%7)
		tensors = append(tensors, ct.F32(name, []int{l.rows, l.cols}, sources[name]...))
	}
	// The family would allow rounding, but nothing here needs it.
	f, _ := converted(t, Options{Input: ct.Folder(t, folderOf(namedConfig, tensors...))})
	for i, tensor := range tensors {
		got, g := weightsOf(t, f, tensor.Name)
		if !slices.Equal(got, sources[tensor.Name]) {
			t.Fatalf("%v has other weights", layouts[i])
		}
		if want := layouts[i].band; i < 5 && g.GroupCols() != want || i >= 5 && g.GroupCols() != widestGroup(got, g.Cols()) {
			t.Errorf("%v has groups of %d", layouts[i], g.GroupCols())
		}
		if g.Scales() == nil {
			continue
		}
		if (g.Scales().Type() == tritfmt.BF16) != (i/4%2 == 0) {
			t.Errorf("%v has %v scales", layouts[i], g.Scales().Type())
		}
		for group, scale := range floatsOf(t, f, tensor.Name+".scales") {
			if values := got[group*g.GroupCols():][:g.GroupCols()]; scale != max(slices.Max(values), -slices.Min(values)) {
				t.Fatalf("%v: group %d has scale %v", layouts[i], group, scale)
			}
		}
	}
}

func TestAChangeOfScaleBetweenSpansIsSeen(t *testing.T) {
	values := slices.Concat(slices.Repeat([]float32{1}, 3*spanLen), slices.Repeat([]float32{2}, spanLen))
	f, _ := converted(t, Options{Input: ct.Folder(t, folderOf(llamaConfig, ct.F32(qProj, []int{2, 2 * spanLen}, values...)))})
	if got := floatsOf(t, f, qProj+".scales"); !slices.Equal(got, []float32{1, 1, 1, 2}) {
		t.Errorf("the scales are %v", got)
	}
}

// These types are converted without decoding their weights. Verify does decode them.
func TestBlocksWithUnusualScales(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, kind := range []struct {
		name        string
		count, size int
	}{{"Q2_0", 6 * 64, 18}, {"Q2_0", 3 * 64, 34}, {"Q1_0", 3 * 64, 18}} {
		tensor := ct.Tensor{Name: "blk.0.attn_q.weight", Type: kind.name, Shape: []int{64, 384}}
		for range kind.count {
			tensor.Data = append(tensor.Data, 0, []byte{0x3c, 0xbc, 0x41, 0, 0x80}[rng.IntN(5)]) // 1, -1, 2.5, 0, -0
			blank := rng.IntN(4) == 0
			for i := range kind.size - 2 {
				codes := byte(rng.IntN(3) | rng.IntN(3)<<2 | rng.IntN(3)<<4 | rng.IntN(3)<<6)
				if blank && i < 16 {
					codes = 0b01_01_01_01
				}
				tensor.Data = append(tensor.Data, codes)
			}
		}
		file := ct.GGUF(map[string]any{"general.architecture": "qwen3"}, tensor)
		got, _ := converted(t, Options{Input: ct.Folder(t, ct.Files{"m.gguf": file})})
		values := ct.Values(t, testkit.Must(gguf.Read(checkpoint.FromBytes("m.gguf", file))).Tensors[0])
		want, _ := converted(t, Options{Input: ct.Folder(t, folderOf(llamaConfig, ct.F32(qProj, tensor.Shape, values...)))})
		wantSameTensors(t, got, want)
		if !bytes.Equal(testkit.Must(got.Matrix(qProj+".trits")).Bytes(), testkit.Must(want.Matrix(qProj+".trits")).Bytes()) {
			t.Errorf("%v: a group with scale 0 has trits", kind)
		}
		for _, codes := range []byte{0b01_01_01_01, 0} {
			copy(tensor.Data, append([]byte{0, 0x7c}, bytes.Repeat([]byte{codes}, 16)...))
			input := ct.Folder(t, ct.Files{"m.gguf": ct.GGUF(map[string]any{"general.architecture": "qwen3"}, tensor)})
			testkit.WantError(t, refused(t.Context(), t, Options{Input: input}), qProj, "scale that is not finite at row 0")
		}
	}
}

func TestTQBlocksMayDifferInScale(t *testing.T) {
	// The last two bytes of a block are its scale. Codes of 0 are -1 in both types.
	for kind, size := range map[string]int{"TQ1_0": 54, "TQ2_0": 66} {
		tensor := ct.Tensor{Name: "blk.0.attn_v.weight", Type: kind, Shape: []int{1, 1024}}
		for _, scale := range []byte{0x3c, 0x3c, 0x40, 0} {
			tensor.Data = append(append(tensor.Data, make([]byte, size-1)...), scale)
		}
		f, _ := converted(t, Options{Input: ct.Folder(t, ct.Files{"m.gguf": ct.GGUF(map[string]any{"general.architecture": "minicpm"}, tensor)})})
		const name = "model.layers.0.self_attn.v_proj.weight"
		if weights, _ := weightsOf(t, f, name); !slices.Equal(slices.Compact(weights), []float32{-1, -2, 0}) || !slices.Equal(floatsOf(t, f, name+".scales"), []float32{1, 2}) {
			t.Errorf("%s has the scales %v", kind, floatsOf(t, f, name+".scales"))
		}
	}
}

func TestOnlyTernaryEmbeddingsAndHeadsAreTernary(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	shape := []int{2, 128}
	one, byRow := func(int, int) float32 { return 2 }, func(row, _ int) float32 { return float32(row + 1) }
	for name, c := range map[string]struct {
		values []float32
		keep   []string
		want   string
	}{
		"one scale":       {scaled(rng, 2, 128, 0.3, one), nil, "[lm_head.weight trit]"},
		"a scale a row":   {scaled(rng, 2, 128, 0.3, byRow), nil, "[lm_head.weight.scales bf16 lm_head.weight.trits trit]"},
		"kept dense":      {scaled(rng, 2, 128, 0.3, byRow), []string{"lm_head"}, "[lm_head.weight f32]"},
		"groups of 32":    {scaled(rng, 2, 128, 0.3, func(_, col int) float32 { return float32(1 + col/32) }), nil, "[lm_head.weight f32]"},
		"ordinary floats": {testkit.Floats(rng, 256), nil, "[lm_head.weight f32]"},
		"zeros":           {make([]float32, 256), nil, "[lm_head.weight f32]"},
	} {
		f, result := converted(t, Options{Input: ct.Folder(t, folderOf(llamaConfig, ct.F32("lm_head.weight", shape, c.values...))), KeepDense: c.keep, Force: true})
		var got []any
		for _, tensor := range f.Tensors() {
			got = append(got, tensor.Name, tensor.Type)
		}
		if fmt.Sprint(got) != c.want || len(result.Warnings) > 0 {
			t.Errorf("%s: got %v with warnings %q, want %s", name, got, result.Warnings, c.want)
		}
	}
}

func TestGroupedInputIsRefused(t *testing.T) {
	const name = "blk.0.attn_q.weight"
	q2 := func(blocks, size int, codes byte) ct.Tensor {
		block := append([]byte{0, 0x3c}, bytes.Repeat([]byte{codes}, size-2)...)
		return ct.Tensor{Name: name, Type: "Q2_0", Shape: []int{64, 128}, Data: bytes.Repeat(block, blocks)}
	}
	norm := ct.F32("output_norm.weight", []int{1}, 1)
	qwen3 := func(more map[string]any, tensors ...ct.Tensor) ct.Files {
		meta := map[string]any{"general.architecture": "qwen3"}
		maps.Copy(meta, more)
		return ct.Files{"m.gguf": ct.GGUF(meta, tensors...)}
	}
	changed := func(change func(words, scales, biases *ct.Tensor)) ct.Files {
		parts := mlx(qProj, []int{2, 128}, slices.Repeat([]float32{1, 0}, 128))
		change(&parts[0], &parts[1], &parts[2])
		return folderOf(llamaConfig, parts...)
	}
	pair := func(t *ct.Tensor, a, b float32) { *t = ct.F32(t.Name, t.Shape, a, b) }
	infinity := float32(math.Inf(1))
	for name, c := range map[string]struct {
		files ct.Files
		says  []string
	}{
		"code 3 in 64":       {qwen3(nil, q2(128, 18, 0b11_01_01_01), norm), []string{qProj, "Q2_0 code 3", "row 0, column 3"}},
		"code 3 in 128":      {qwen3(nil, q2(64, 34, 0b01_11_01_01), norm), []string{qProj, "Q2_0 code 3", "row 0, column 2"}},
		"blocks of 256":      {qwen3(nil, q2(32, 66, 0), norm), []string{name, "neither block size"}},
		"likewise, last":     {qwen3(nil, norm, q2(32, 66, 0)), []string{name, "neither block size"}},
		"cut between sizes":  {qwen3(nil, norm, q2(126, 18, 0)), []string{name, "neither block size", "truncated"}},
		"scale last":         {qwen3(map[string]any{"general.quantization_version": "TQ2_0_G128"}, q2(64, 34, 0)), []string{"TQ2_0_G128"}},
		"MLX bias":           {changed(func(_, _, biases *ct.Tensor) { pair(biases, -1, -0.5) }), []string{"q_proj.biases", "row 1", "minus the scale"}},
		"MLX code 3":         {changed(func(words, _, _ *ct.Tensor) { words.Data[33] = 3 }), []string{qProj, "code 3", "row 1, column 4"}},
		"MLX infinite scale": {changed(func(_, s, b *ct.Tensor) { pair(s, 1, infinity); pair(b, -1, -infinity) }), []string{"q_proj.scales", "Inf"}},
		"MLX without biases": {changed(func(_, _, biases *ct.Tensor) { biases.Name = "other" }), []string{qProj, "q_proj.biases"}},
		"MLX shapes":         {changed(func(_, scales, _ *ct.Tensor) { scales.Shape = []int{1, 2} }), []string{qProj, "shape [1 2]"}},
		"reserved name":      {folderOf(llamaConfig, ct.F32("a.weight.trits", []int{1}, 1)), []string{"a.weight.trits", "rename"}},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WantError(t, refused(t.Context(), t, Options{Input: ct.Folder(t, c.files)}), c.says...)
		})
	}
	// With nothing after it, only the file's size tells the two block sizes apart.
	for _, tensor := range []ct.Tensor{q2(128, 18, 0b10_01_00_10), q2(64, 34, 0b10_01_00_10)} {
		f, _ := converted(t, Options{Input: ct.Folder(t, qwen3(nil, norm, tensor))})
		if got, _ := weightsOf(t, f, qProj); !slices.Equal(got, slices.Repeat([]float32{1, -1, 0, 1}, 64*32)) {
			t.Errorf("%d bytes gave %v", len(tensor.Data), got[:8])
		}
	}
}

// Changing the source between the passes stands in for an encoder that is wrong.
func TestVerifyNoticesAWrongGroup(t *testing.T) {
	model := func(last float32) []byte {
		values := slices.Concat(slices.Repeat([]float32{1}, 64), slices.Repeat([]float32{2}, 63), []float32{last})
		return ct.Safetensors(ct.F32(qProj, []int{1, 128}, values...))
	}
	for _, last := range []float32{-2, 0, 3} {
		dir := ct.Folder(t, ct.Files{configFile: []byte(llamaConfig), singleFile: model(2)})
		testkit.WantError(t, refused(t.Context(), t, Options{Input: dir, Verify: true, Stage: func(name string) {
			if name == "verifying" {
				testkit.Check(t, os.WriteFile(filepath.Join(dir, singleFile), model(last), 0o666))
			}
		}}), "column 127 was written as 2")
	}
}

func TestQwen35FromSafetensors(t *testing.T) {
	const layer = "model.language_model.layers.0.linear_attn."
	config := `{"model_type": "qwen3_5", "text_config": {}}`
	trits := slices.Concat(slices.Repeat([]float32{1}, 64), slices.Repeat([]float32{-2}, 64))
	f, result := converted(t, Options{Input: ct.Folder(t, folderOf(config,
		ct.F32(layer+"in_proj_qkv.weight", []int{1, 128}, trits...), ct.F32(layer+"in_proj_z.weight", []int{1, 128}, trits...),
		ct.F32(layer+"out_proj.weight", []int{1, 128}, trits...), ct.F32(layer+"in_proj_a.weight", []int{1, 2}, 1, 2),
		ct.F32(layer+"conv1d.weight", []int{1, 1, 2}, 1, 2),
		ct.F32("mtp.layers.0.mlp.up_proj.weight", []int{1, 2}, 1, 2), ct.F32("model.visual.patch_embed.proj.weight", []int{1, 1, 1, 1, 1}, 1)))})
	if result.Grouped != 3 || result.Tensors != 8 || string(f.Config()) != config || !strings.Contains(fmt.Sprint(result.Notes), "1 vision") || !warns(result, "draft block is left out") {
		t.Errorf("the result is %+v, with config %s", result, f.Config())
	}
}

func TestRotatedMLXPack(t *testing.T) {
	const module = "language_model.model.layers.0.mlp.up_proj"
	signs := slices.Repeat([]float32{1, -1}, 64)
	rotation := `{"prism.hadamard.version": 1, "prism.hadamard.block_size": 64, "prism.hadamard.transform": "normalized-sylvester-walsh-hadamard",
		"prism.hadamard.axis": "input-last-dimension", "prism.hadamard.sign_mode": "explicit", "prism.hadamard.sign_widths": [128],
		"prism.hadamard.sign_values": [` + strings.Repeat("1, -1, ", 63) + `1, -1], "prism.hadamard.weight_names": ["` + module + `.weight"]}`
	pack := func(modelType, rotation string, signs []float32) string {
		files := folderOf(`{"model_type": "`+modelType+`", "text_config": {"num_hidden_layers": 1, "hidden_size": 128, "intermediate_size": 2, "vocab_size": 2, "num_attention_heads": 1}}`,
			append(mlx(module+".weight", []int{1, 128}, signs), ct.F32(module+".signs", []int{128}, signs...),
				ct.F32("language_model.model.layers.0.linear_attn.conv1d.weight", []int{1, 2, 1}, 1, 2))...)
		if rotation != "" {
			files[checkpoint.RotationFile] = []byte(rotation)
		}
		return ct.Folder(t, files)
	}
	const rotated = "prism_hadamard_qwen35"
	f, result := converted(t, Options{Input: pack(rotated, rotation, signs)})
	config, err := arch.Parse(f.Config())
	testkit.Check(t, err)
	if got, _ := config.Rotation.Signs(128); !slices.Equal(got, signs) || config.GainOffset != 0 || result.Tensors != 2 {
		t.Errorf("%d tensors, with config %s", result.Tensors, f.Config())
	}
	for says, input := range map[string]string{
		"hadamard.json is missing": pack(rotated, "", signs),
		"not that of a rotated":    pack("qwen3_5", rotation, signs),
		`axis "rows"`:              pack(rotated, strings.Replace(rotation, "input-last-dimension", "rows", 1), signs),
		"not the sign":             pack(rotated, rotation, slices.Repeat([]float32{1}, 128)),
		"does not list its matrix": pack(rotated, strings.Replace(rotation, "up_proj", "gate_proj", 1), signs),
	} {
		testkit.WantError(t, refused(t.Context(), t, Options{Input: input}), says)
	}
}
