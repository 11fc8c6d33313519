package convert

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

const draftFixture = testdata + "models/qwen35-mtp/q2_0.gguf"

func draftSource(t *testing.T) *checkpoint.Model {
	return testkit.Must(gguf.Read(checkpoint.FromBytes("m.gguf", ct.ReadFile(t, draftFixture))))
}

// draftAsFloats returns the fixture's config and draft block as a Hugging Face checkpoint, after an edit.
func draftAsFloats(t *testing.T, edit func(block map[string]ct.Tensor)) string {
	source := draftSource(t)
	block := map[string]ct.Tensor{"model.norm.weight": ct.F32("", []int{1}, 1)}
	for _, tensor := range source.Tensors {
		if isDraft(tensor.Name) {
			block[tensor.Name] = ct.F32("", tensor.Shape, ct.Values(t, tensor)...)
		}
	}
	edit(block)
	var tensors []ct.Tensor
	for name, tensor := range block {
		tensor.Name = name
		tensors = append(tensors, tensor)
	}
	return ct.Folder(t, folderOf(string(source.Config), tensors...))
}

func sumOfTerms(t *testing.T, f *tritfmt.File, weight string) []float32 {
	sum, _ := weightsOf(t, f, weight)
	fine, _ := weightsOf(t, f, strings.TrimSuffix(weight, ".weight")+".fine.weight")
	for i := range sum {
		sum[i] += fine[i]
	}
	return sum
}

func TestDraftBlockIsKeptInAboutItsOwnSize(t *testing.T) {
	f, result := converted(t, Options{Input: draftFixture})
	exact, exactResult := converted(t, Options{Input: draftFixture, KeepDense: []string{"mtp.*"}})
	if result.DraftMatrices != 8 || exactResult.DraftMatrices != 0 || len(result.Warnings)+len(exactResult.Warnings) > 0 {
		t.Errorf("the results are %+v and %+v", result, exactResult)
	}
	var sourceSize, size int64
	for _, source := range draftSource(t).Tensors {
		if !isDraft(source.Name) {
			continue
		}
		sourceSize += source.StoredSize()
		want := ct.Values(t, source)
		if !slices.Equal(floatsOf(t, exact, source.Name), want) {
			t.Errorf("--keep-dense changed %s", source.Name)
		}
		if len(source.Shape) == 1 {
			continue
		}
		var l loss
		for i, w := range sumOfTerms(t, f, source.Name) {
			l.squaredError += math.Pow(float64(w-want[i]), 2)
			l.squaredWeights += math.Pow(float64(want[i]), 2)
		}
		// The best nine even levels leave 0.175 of normally distributed weights.
		if !(l.relative() < 0.18) {
			t.Errorf("%s has a relative error of %v", source.Name, l.relative())
		}
	}
	for _, tensor := range f.Tensors() {
		if isDraft(tensor.Name) {
			size += tensor.Size
		}
	}
	if size > sourceSize {
		t.Errorf("%d bytes became %d", sourceSize, size)
	}
}

func TestDraftMatricesThatNeedNoRounding(t *testing.T) {
	const join, up = "mtp.fc.weight", "mtp.layers.0.mlp.up_proj.weight"
	nineLevels := make([]float32, 256*512)
	trits := make([]float32, 512*256)
	for i := range nineLevels {
		nineLevels[i] = float32(i%9-4) * float32(i/128%5) / 8 // one group in five is zero
		trits[i] = float32(i%3-1) / 3
	}
	f, result := converted(t, Options{Input: draftAsFloats(t, func(block map[string]ct.Tensor) {
		block[join] = ct.F32("", []int{256, 512}, nineLevels...)
		block[up] = ct.F32("", []int{512, 256}, trits...)
	})})
	if got, _ := weightsOf(t, f, up); !slices.Equal(got, trits) || result.DraftMatrices != 7 {
		t.Errorf("a ternary matrix was changed, or %d were rounded", result.DraftMatrices)
	}
	if !slices.Equal(sumOfTerms(t, f, join), nineLevels) {
		t.Error("nine levels were changed")
	}
}

func TestDraftBlockThatCannotRunIsLeftOut(t *testing.T) {
	for words, edit := range map[string]func(map[string]ct.Tensor){
		`"mtp.fc.weight" is missing`:       func(block map[string]ct.Tensor) { delete(block, "mtp.fc.weight") },
		`"mtp.norm.weight" has shape [1]`:  func(block map[string]ct.Tensor) { block["mtp.norm.weight"] = block["model.norm.weight"] },
		`"mtp.layers.1.norm" has no place`: func(block map[string]ct.Tensor) { block["mtp.layers.1.norm"] = block["model.norm.weight"] },
	} {
		if _, result := converted(t, Options{Input: draftAsFloats(t, edit)}); result.Tensors != 1 || !warns(result, "draft block is left out", words) {
			t.Errorf("%s: the result is %+v", words, result)
		}
	}
}

func TestDamageInADraftBlockIsAnError(t *testing.T) {
	input := draftAsFloats(t, func(block map[string]ct.Tensor) {
		data := block["mtp.fc.weight"].Data
		copy(data[len(data)-4:], ct.F32("", nil, float32(math.Inf(1))).Data)
	})
	_, err := Convert(t.Context(), Options{Input: input, Output: filepath.Join(t.TempDir(), "m.trit")})
	testkit.WantError(t, err, `"mtp.fc.weight"`, "+Inf at row 255, column 511")
}
