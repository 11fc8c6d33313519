package convert

import (
	"encoding/json"
	"fmt"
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

const mapleFixture = testdata + "models/maple/"

// mapleAsBF16 returns the small Maple's config, and its weights as its publisher's shards would hold them.
func mapleAsBF16(t *testing.T) (config string, tensors []ct.Tensor) {
	model := testkit.Must(gguf.Read(checkpoint.FromBytes("maple.gguf", ct.ReadFile(t, mapleFixture+"tq2_0.gguf"))))
	for _, source := range model.Tensors {
		tensors = append(tensors, ct.BF16(source.Name, source.Shape, ct.Values(t, source)...))
	}
	return string(ct.ReadFile(t, mapleFixture+configFile)), tensors
}

func TestMaplesContainersGiveTheSameTensors(t *testing.T) {
	want, result := converted(t, Options{Input: mapleFixture + "tq2_0.gguf"})
	if matrices := 4 * (4 + 8*3); result.Matrices != matrices || result.Grouped != matrices || len(result.Warnings) > 0 {
		t.Errorf("the result is %+v", result)
	}
	weights, up := weightsOf(t, want, "model.layers.0.mlp.experts.1.up_proj.weight")
	zeroRow := slices.ContainsFunc(slices.Collect(slices.Chunk(weights, up.Cols())), func(row []float32) bool { return slices.Max(row) == 0 })
	if up.GroupCols() != up.Cols() || !zeroRow {
		t.Errorf("the expert has groups of %d, or lacks its row of zeros", up.GroupCols())
	}

	config, tensors := mapleAsBF16(t)
	files := ct.Files{configFile: []byte(config)}
	shardOf := map[string]string{}
	for i, shard := range slices.Collect(slices.Chunk(tensors, 50)) { // which parts a layer's experts
		name := fmt.Sprintf("model-%05d-of-00003.safetensors", i+1)
		files[name] = ct.Safetensors(shard...)
		for _, tensor := range shard {
			shardOf[tensor.Name] = name
		}
	}
	files["model"+indexSuffix] = testkit.Must(json.Marshal(map[string]any{"weight_map": shardOf}))
	got, _ := converted(t, Options{Input: ct.Folder(t, files)})
	wantSameTensors(t, got, want)
}

func TestExpertsMustBeThoseOfTheConfig(t *testing.T) {
	const expert = "model.layers.2.mlp.experts.7.down_proj.weight"
	config, tensors := mapleAsBF16(t)
	without := func(name string, more ...ct.Tensor) ct.Files {
		kept := slices.DeleteFunc(slices.Clone(tensors), func(t ct.Tensor) bool { return t.Name == name })
		return folderOf(config, append(kept, more...)...)
	}
	with := func(old, changed string) ct.Files {
		return folderOf(strings.Replace(config, old, changed, 1), tensors...)
	}
	for words, files := range map[string]ct.Files{
		expert + `" is missing`:                       without(expert),
		`"model.layers.3.mlp.gate.weight" is missing`: without("model.layers.3.mlp.gate.weight"),
		expert + `": it has shape [1 1]`:              without(expert, ct.F32(expert, []int{1, 1}, 1)),
		"it stacks a layer's experts":                 without("", ct.F32("model.layers.0.mlp.experts.gate_up_proj", []int{1, 1, 1}, 1)),
		"there is no expert 7":                        with(`"num_experts": 8`, `"num_experts": 7`),
		"more experts are used than exist":            with(`"num_experts_per_tok": 3`, `"num_experts_per_tok": 9`),
	} {
		_, err := Convert(t.Context(), Options{Input: ct.Folder(t, files), Output: filepath.Join(t.TempDir(), "m.trit")})
		testkit.WantError(t, err, words)
	}
}

func TestRoutersAreNeverRounded(t *testing.T) {
	const router, other = "model.layers.0.mlp.gate.weight", "model.layers.0.mlp.other.weight"
	files := folderOf(llamaConfig, ct.F32(router, []int{1, 1}, 0.1), ct.F32(other, []int{1, 1}, 0.1))
	f, _ := converted(t, Options{Input: ct.Folder(t, files), EmbedType: tritfmt.BF16})
	if floatsOf(t, f, router)[0] != 0.1 || floatsOf(t, f, other)[0] == 0.1 {
		t.Errorf("0.1 became %v in the router, and %v elsewhere", floatsOf(t, f, router), floatsOf(t, f, other))
	}
}
