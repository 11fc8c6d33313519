package safetensors

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	ct "github.com/tritfmt/tritfmt/internal/checkpoint/checkpointtest"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

func sample() []byte {
	return ct.Safetensors(
		ct.F32("scalar", nil, 7),
		ct.Tensor{Name: "bytes", Type: "U8", Shape: []int{3}, Data: []byte{1, 2, 255}},
		ct.F32("empty", []int{0, 5}),
		ct.Tensor{Name: "halves", Type: "F16", Shape: []int{1, 2}, Data: []byte{0x00, 0x3c, 0x00, 0xc1}},
		ct.BF16("brains", []int{2}, 1.5, -4),
	)
}

func TestRead(t *testing.T) {
	tensors, err := Read(checkpoint.FromBytes("f", sample()))
	testkit.Check(t, err)
	want := map[string][]float32{"scalar": {7}, "bytes": {1, 2, 255}, "empty": {}, "halves": {1, -2.5}, "brains": {1.5, -4}}
	if len(tensors) != len(want) {
		t.Fatalf("got %d tensors, want %d", len(tensors), len(want))
	}
	for _, tensor := range tensors {
		if got := ct.Values(t, tensor); !slices.Equal(got, want[tensor.Name]) {
			t.Errorf("%s is %v, want %v", tensor.Name, got, want[tensor.Name])
		}
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	file := sample()
	for n := range len(file) {
		if _, err := Read(checkpoint.FromBytes("f", file[:n])); !errors.Is(err, checkpoint.ErrTruncated) {
			t.Fatalf("the first %d bytes gave %v", n, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	file := func(members string) []byte { return append(ct.Header("{"+members+"}"), make([]byte, 8)...) }
	const first = `"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}`
	for says, contents := range map[string][]byte{
		"over the limit of 100000000": []byte("<!DOCTYPE html>"),
		"4 bytes belong to no tensor": file(first),
		`duplicate tensor name "a"`:   file(first + `,"a":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}`),
		`"a" and "b" overlap`:         file(first + `,"b":{"dtype":"F32","shape":[1],"data_offsets":[2,6]}`),
		`dtype "F8_E4M3"`:             file(`"a":{"dtype":"F8_E4M3","shape":[8],"data_offsets":[0,8]}`),
		"needs 12":                    file(`"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}`),
		"ascending":                   file(`"a":{"dtype":"F32","shape":[2],"data_offsets":[8,0]}`),
		"needs a shape":               file(`"a":null`),
		"shape[0] is -2":              file(`"a":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}`),
		"too large":                   file(`"a":{"dtype":"F32","shape":[65536,65536,65536,65536],"data_offsets":[0,0]}`),
		"truncated":                   file(`"a":{"dtype":"U8","shape":[8],"data_offsets":[18446744073709551600,18446744073709551608]}`),
		"entry is over the limit":     file(`"a":{"shape":[` + strings.Repeat("1,", maxEntrySize) + `1]}`),
		"nesting":                     file(`"__metadata__":` + strings.Repeat("[", 1<<20)),
	} {
		_, err := Read(checkpoint.FromBytes("model.safetensors", contents))
		testkit.WantError(t, err, "model.safetensors: ", says)
	}
}

func TestReadShardedRefuses(t *testing.T) {
	a, b := ct.F32("a", nil, 1), ct.F32("b", nil, 2)
	for weightMap, says := range map[string]string{
		`"a":"one", "b":"gone"`:   `shard "gone" is missing`,
		`"a":"one", "b":"both"`:   `"a" is in two shards`,
		`"a":"one", "c":"one"`:    `"c" is missing from shard "one"`,
		`"a":"two", "b":"one"`:    `"a" is missing from shard "two"`,
		`"a":"one", "a":"two"`:    "duplicate",
		`"a":"../one"`:            "outside the folder",
		`"a":"x/../../one"`:       "outside the folder",
		`"a":"/one"`:              "outside the folder",
		`"a":"..\\one"`:           "outside the folder",
		`"a":1`:                   "not a file's name",
		``:                        "no weight_map",
		`"a":"one", "b":"a link"`: "Git LFS",
	} {
		dir := ct.Folder(t, ct.Files{
			"index": []byte(`{"weight_map":{` + weightMap + `}}`),
			"one":   ct.Safetensors(a), "two": ct.Safetensors(b), "both": ct.Safetensors(a, b),
			"a link": []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
		})
		var files checkpoint.Files
		_, err := ReadSharded(&files, filepath.Join(dir, "index"))
		files.Close()
		testkit.WantError(t, err, dir, says)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, err := Read(checkpoint.FromBytes("f", file))
		if err != nil {
			return
		}
		for _, tensor := range tensors {
			ct.Values(t, tensor) // fails if a tensor that was accepted cannot be read
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add(ct.ReadFile(f, "../../../testdata/models/master/model.safetensors.index.json"))
	f.Add([]byte(`{"weight_map":{"a":"x/../y"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		shards, err := parseIndex(text)
		if err != nil {
			return
		}
		for _, shard := range shards {
			if path := filepath.Join("dir", shard) + string(filepath.Separator); !strings.HasPrefix(path, "dir"+string(filepath.Separator)) {
				t.Fatalf("shard %q leaves the folder", shard)
			}
		}
	})
}
