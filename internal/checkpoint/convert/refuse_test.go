package convert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/checkpoint/safetensors"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

// refused fails unless a conversion fails and leaves an existing output alone.
func refused(ctx context.Context, t *testing.T, opts Options) error {
	t.Helper()
	before := ct.Files{"m.trit": []byte("precious")}
	dir := ct.Folder(t, before)
	opts.Output = filepath.Join(dir, "m.trit")
	_, err := Convert(ctx, opts)
	ct.WantFiles(t, dir, before)
	return err
}

func TestBadInput(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(-1))
	lfs := []byte("version https://git-lfs.github.com/spec/v1\n")
	good := ct.F32(qProj, []int{1, 2}, 1, 2)
	packed := func(b byte) ct.Tensor {
		return ct.Tensor{Name: qProj, Type: "U8", Shape: []int{1, 2}, Data: []byte{0x55, b}}
	}
	scale := func(values ...float32) ct.Tensor { return ct.F32(qProj+"_scale", []int{len(values)}, values...) }
	twoScales := ct.F32(qProj, []int{1, 32}, slices.Concat(slices.Repeat([]float32{1, -1}, 8), slices.Repeat([]float32{0, 3}, 8))...)
	with := func(name string, contents []byte) ct.Files {
		files := folderOf(namedConfig, good)
		files[name] = contents
		return files
	}
	tq2 := func(codes byte, scales ...byte) ct.Files {
		tensor := ct.Tensor{Name: "blk.0.attn_q.weight", Type: "TQ2_0", Shape: []int{len(scales), 256}}
		for _, high := range scales {
			tensor.Data = append(append(tensor.Data, bytes.Repeat([]byte{codes}, 64)...), 0, high)
		}
		return ct.Files{"m.gguf": ct.GGUF(map[string]any{"general.architecture": "bitnet"}, tensor)}
	}
	for name, c := range map[string]struct {
		files ct.Files
		says  []string
	}{
		"ordinary model":       {folderOf(llamaConfig, good), []string{qProj, "--force", `"quantization_mode": "online"`}},
		"ordinary later on":    {folderOf(llamaConfig, good, ct.F32("a.q_proj.weight", []int{1, 1}, 1)), []string{qProj, "--force"}},
		"LFS weights":          {with(singleFile, lfs), []string{singleFile, "Git LFS"}},
		"LFS tokenizer":        {with("tokenizer.json", lfs), []string{"tokenizer.json", "Git LFS"}},
		"LFS GGUF":             {ct.Files{"m.gguf": lfs}, []string{"Git LFS"}},
		"cut off":              {with(singleFile, ct.Safetensors(good)[:99]), []string{"truncated"}},
		"empty weights":        {with(singleFile, nil), []string{"truncated"}},
		"no tensors":           {folderOf(namedConfig), []string{"no tensors"}},
		"no config":            {ct.Files{singleFile: ct.Safetensors(good)}, []string{"config.json is missing"}},
		"config not JSON":      {with(configFile, []byte("nonsense")), []string{configFile, "invalid JSON"}},
		"config too long":      {with(configFile, make([]byte, 16<<20+1)), []string{configFile, "limit"}},
		"unknown class":        {folderOf(`{"quantization_config": {"quant_method": "bitnet", "linear_class": "new"}}`, good), []string{`linear_class "new"`}},
		"only pickles":         {ct.Files{"pytorch_model.bin": nil, configFile: nil}, []string{"PyTorch", "safetensors"}},
		"empty folder":         {nil, []string{"no .safetensors"}},
		"no index":             {ct.Files{"model-00001-of-00002.safetensors": nil}, []string{"index", "missing"}},
		"two models":           {ct.Files{"a.gguf": nil, "b.gguf": nil}, []string{"a.gguf", "b.gguf"}},
		"NaN, master":          {folderOf(masterConfig, ct.BF16(qProj, []int{2, 2}, 1, 2, nan, 3)), []string{qProj, "NaN at row 1, column 0"}},
		"Inf, master":          {folderOf(masterConfig, ct.F32(qProj, []int{1, 2}, 1, inf)), []string{qProj, "-Inf at row 0, column 1"}},
		"Inf, scaled":          {folderOf(llamaConfig, ct.F32(qProj, []int{1, 2}, inf, inf)), []string{qProj, "-Inf"}},
		"NaN, dense":           {folderOf(namedConfig, good, ct.F32("norm", []int{2}, 1, nan)), []string{`"norm"`, "NaN at index 1"}},
		"five dimensions":      {folderOf(namedConfig, ct.F32("conv", []int{1, 1, 1, 1, 1}, 1)), []string{`"conv"`, "ndim"}},
		"code 3":               {folderOf(autoConfig, packed(0b01_11_01_01), scale(1)), []string{qProj, "code 3", "row 2, column 1"}},
		"missing scale":        {folderOf(autoConfig, packed(0)), []string{qProj + "_scale", "missing"}},
		"one scale missing":    {folderOf(autoConfig, packed(0), scale(1), ct.F32("x.k_proj.weight", []int{1, 1}, 1)), []string{"k_proj.weight_scale", "missing"}},
		"zero scale":           {folderOf(autoConfig, packed(0), scale(0)), []string{qProj + "_scale", "positive"}},
		"NaN scale":            {folderOf(autoConfig, packed(0), scale(nan)), []string{qProj + "_scale", "NaN"}},
		"unknown mode":         {folderOf(strings.Replace(masterConfig, "online", "Online", 1), good), []string{`quantization_mode "Online"`}},
		"wrong type":           {folderOf(`{"architectures": "Llama"}`, good), []string{"architectures is a string, but should be a list"}},
		"a fork's key":         {folderOf(`{"quantization_config": {"quant_method": "bitnet", "offline_quantization": true}}`, packed(0), scale(1)), []string{"offline_quantization", "linear_class"}},
		"no direction":         {folderOf(namedConfig, packed(0), scale(1)), []string{"quantization_config"}},
		"scale beside floats":  {folderOf(autoConfig, good, scale(1)), []string{qProj, "has 2 at row 0, column 1"}},
		"a scale per row":      {folderOf(autoConfig, packed(0), scale(1, 2, 3, 4)), []string{qProj, "4 values", "one scale"}},
		"two magnitudes":       {folderOf(llamaConfig, twoScales), []string{qProj, "several scales"}},
		"two magnitudes, name": {folderOf(namedConfig, twoScales), []string{qProj, "several scales"}},
		"infinite block scale": {tq2(0x55, 0x3c, 0x7c), []string{qProj, "scale that is not finite at row 1"}},
		"block code 3":         {tq2(0xff, 0x3c), []string{qProj, "code 3"}},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WantError(t, refused(t.Context(), t, Options{Input: ct.Folder(t, c.files)}), c.says...)
		})
	}

	large := ct.Folder(t, folderOf(namedConfig, ct.F32("embed", []int{1, 1}, math.MaxFloat32)))
	testkit.WantError(t, refused(t.Context(), t, Options{Input: large, EmbedType: tritfmt.BF16}), "too large for BF16")
	for input, says := range map[string]string{"models/master/model-00002-of-00003.safetensors": "one shard", "conformance/convert/v0.trit": "tritc upgrade"} {
		testkit.WantError(t, refused(t.Context(), t, Options{Input: testdata + input}), says)
	}
}

func TestOutputMayNotDestroyAnything(t *testing.T) {
	files := folderOf(namedConfig, ct.F32(qProj, []int{1, 1}, 1))
	files["tokenizer.json"], files["taken.tokenizer"] = ct.ReadFile(t, testdata+"models/packed/tokenizer.json"), []byte("a file")
	dir := ct.Folder(t, files)
	for output, says := range map[string]string{singleFile: "own files", configFile: "own files", ".": "directory", "taken.trit": "taken.tokenizer", "no/m.trit": "m.trit"} {
		_, err := Convert(t.Context(), Options{Input: dir, Output: filepath.Join(dir, output)})
		testkit.WantError(t, err, says)
		ct.WantFiles(t, dir, files)
	}
}

func TestCancellationAtAnyStageLeavesNothing(t *testing.T) {
	for _, at := range []string{"reading", "writing", "verifying", "comparing"} {
		ctx, cancel := context.WithCancel(t.Context())
		var stage string
		ctx = progress.With(ctx, func(done, total int64) {
			if stage == at && done > total/2 {
				cancel()
			}
		})
		err := refused(ctx, t, Options{Input: testdata + "models/packed", Verify: true, Stage: func(name string) { stage = name }})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", at, err)
		}
	}
}

// Changing the source between the passes stands in for an encoder that is wrong.
func TestVerifyNoticesAWrongTensor(t *testing.T) {
	model := func(weight, gain float32) []byte {
		return ct.Safetensors(ct.F32(qProj, []int{1, 3}, 1, 0, weight), ct.F32("norm", []int{1}, gain))
	}
	for _, config := range []string{masterConfig, llamaConfig} {
		for says, changed := range map[string][]byte{
			"row 0, column 2 was written as 1": model(-1, 1), "written scale": model(1.25, 1), "index 0 was written as 1": model(1, 2), "truncated": nil,
		} {
			dir := ct.Folder(t, ct.Files{configFile: []byte(config), singleFile: model(1, 1)})
			testkit.WantError(t, refused(t.Context(), t, Options{Input: dir, Verify: true, Stage: func(name string) {
				if name == "verifying" {
					testkit.Check(t, os.WriteFile(filepath.Join(dir, singleFile), changed, 0o666))
				}
			}}), says)
		}
	}
}

// brokenFile takes every write, unless writeErr is set, and fails every sync.
type brokenFile struct {
	io.Seeker
	writeErr error
}

func (f brokenFile) Write(p []byte) (int, error) { return len(p), f.writeErr }
func (f brokenFile) Sync() error                 { return errors.New("sync failed") }

func TestWriteBehindReportsLateFailures(t *testing.T) {
	w := newWriteBehind(brokenFile{writeErr: io.ErrShortWrite})
	_, err := w.Write([]byte{1})
	testkit.Check(t, err)
	testkit.WantError(t, w.Close(), "short write")

	w = newWriteBehind(brokenFile{})
	for piece, written := make([]byte, 1<<20), int64(0); err == nil && written < 100*syncEvery; written += 1 << 20 {
		_, err = w.Write(piece)
	}
	testkit.WantError(t, w.Close(), "sync failed")
}

func FuzzConfig(f *testing.F) {
	for _, model := range []string{"master", "packed", "llama-packed"} {
		f.Add(ct.ReadFile(f, fmt.Sprint(testdata, "models/", model, "/", configFile)))
	}
	f.Add([]byte(`{"quantization_config": {"modules_to_not_convert": ["a.*", "(b|c)."]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		storage, err := arch.ParseStorage(text)
		if err != nil {
			return
		}
		fam, err := familyOf(storage, nil)
		if err == nil {
			_, _ = fam.dense.covers("model.layers.0.mlp.up_proj")
		}
		if err == nil && fam.floats != checkpoint.Scaled && !bytes.Contains(bytes.ToLower(text), []byte("bitnet")) && !bytes.Contains(text, []byte(`\u`)) {
			t.Fatalf("%q would be rounded without --force", text)
		}
	})
}

// FuzzEncode takes whatever the safetensors reader accepts through every family.
func FuzzEncode(f *testing.F) {
	f.Add(ct.ReadFile(f, conformance+"checkpoint/"+singleFile))
	f.Add(ct.Safetensors(ct.Tensor{Name: qProj, Type: "U8", Shape: []int{1, 2}, Data: []byte{0x55, 0x12}}, ct.F32(qProj+"_scale", nil, 2)))
	f.Add(ct.Safetensors(mlx(qProj, []int{2, 128}, slices.Concat(slices.Repeat([]float32{1, 0}, 64), slices.Repeat([]float32{0, -2}, 64)))...))
	f.Fuzz(func(t *testing.T, weights []byte) {
		if _, err := safetensors.Read(checkpoint.FromBytes("f", weights)); err != nil {
			return
		}
		for _, config := range []string{masterConfig, autoConfig, llamaConfig} {
			dir := ct.Folder(t, ct.Files{configFile: []byte(config), singleFile: weights})
			written := false
			_, err := Convert(t.Context(), Options{Input: dir, Output: filepath.Join(dir, "m.trit"), Verify: true, Stage: func(name string) { written = name == "verifying" || name == "comparing" }})
			if written {
				testkit.Check(t, err)
			}
		}
	})
}

func FuzzRotationFile(f *testing.F) {
	f.Add([]byte(`{"model_type": "prism_hadamard_qwen35"}`), []byte(`{"prism.hadamard.version": 1, "block_size": 2, "sign_mode": "identity",
		"transform": "normalized-sylvester-walsh-hadamard", "axis": "input-last-dimension", "weight_names": ["x.weight"]}`))
	weights := ct.Safetensors(ct.F32("x.signs", []int{2}, 1, 1), ct.F32("linear_attn.conv1d.weight", []int{1, 2, 1}, 1, 2))
	f.Fuzz(func(t *testing.T, config, rotation []byte) {
		var files checkpoint.Files
		defer files.Close()
		model, _, err := load(&files, filepath.Join(ct.Folder(t, ct.Files{configFile: config, checkpoint.RotationFile: rotation, singleFile: weights}), singleFile))
		if err == nil {
			_, err = arch.ParseStorage(model.Config) // what was added keeps it valid
			testkit.Check(t, err)
		}
	})
}
