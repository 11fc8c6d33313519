package download

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/pyjson"
)

const indexSuffix = ".safetensors.index.json"

// preferredTypes ranks GGUF files by the type in their names. The ternary types
// are exact and small; floats are exact; anything else has been rounded.
var preferredTypes = []string{"tq2_0", "tq1_0", "i2_s", "pq2_0", "ptq1_0", "q2_0", "q2_g64", "q1_0", "bf16", "f16", "fp16", "f32", "fp32", "q8_0"}

// notModel matches a vision encoder, a quantiser's statistics, and a draft block on its own.
var notModel = regexp.MustCompile(`(?i)mmproj|imatrix[^/]*\.gguf$|(^|/)mtp-[^/]*$`)

// chooseWeights returns the file that holds, starts or indexes the weights.
// files is sorted.
func chooseWeights(files []string, asked string, note func(string)) (string, error) {
	if asked != "" {
		return checkAsked(files, asked)
	}
	matching := func(pattern string) []string {
		return filter(files, func(file string) bool {
			matches, _ := path.Match(pattern, file) // the patterns are valid
			return matches && !isPart(file) && file != "adapter_model.safetensors"
		})
	}
	if slices.Contains(files, "config.json") {
		// The first two are the order of transformers.
		for _, pattern := range []string{"model.safetensors", "model" + indexSuffix, "*" + indexSuffix, "*.safetensors"} {
			if found := matching(pattern); len(found) == 1 {
				return found[0], nil
			} else if len(found) > 1 {
				return "", fmt.Errorf("there are several models; choose with --file among %s", some(found))
			}
		}
	}
	ggufs := filter(files, func(file string) bool {
		return strings.HasSuffix(file, ".gguf") && file == checkpoint.FirstPart(file) && !notModel.MatchString(file)
	})
	if len(ggufs) == 0 {
		return "", noWeights(files)
	}
	best := slices.MinFunc(ggufs, func(a, b string) int {
		return cmp.Or(draftRank(a)-draftRank(b), typeRank(a)-typeRank(b), len(a)-len(b))
	})
	if len(ggufs) > 1 {
		others := filter(ggufs, func(file string) bool { return file != best })
		note(fmt.Sprintf("taking %s; --file can name another: %s", best, some(others)))
	}
	return best, nil
}

func isWeights(file string) bool {
	return strings.HasSuffix(file, ".gguf") || strings.HasSuffix(file, ".safetensors") || strings.HasSuffix(file, indexSuffix)
}

func checkAsked(files []string, asked string) (string, error) {
	choices := filter(files, isWeights)
	switch {
	case len(choices) == 0:
		return "", noWeights(files)
	case !slices.Contains(choices, asked):
		return "", fmt.Errorf("--file %s is not among its weights: %s", asked, some(choices))
	case strings.HasSuffix(asked, ".safetensors") && isPart(asked):
		return checkpoint.Unsplit(asked) + indexSuffix, nil
	}
	return checkpoint.FirstPart(asked), nil
}

func noWeights(files []string) error {
	if slices.Contains(files, checkpoint.AdapterConfigFile) {
		return errors.New("it is a LoRA adapter, not a model; merge it into its base model, and convert the result with --keep-dense '*'")
	}
	if found := filter(files, isWeights); len(found) > 0 {
		return fmt.Errorf("it has no config.json and weights at its top; --file can name one of %s", some(found))
	}
	if slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, "pytorch_model") }) {
		return errors.New("it has only PyTorch pickles, which tritc does not read; look for a revision with safetensors")
	}
	return errors.New("it has no .safetensors or .gguf file")
}

var nonWord = regexp.MustCompile(`[^a-z0-9]`)

// wordsOf returns the words of a file's name, with an underscore before and after each.
func wordsOf(file string) string {
	return "_" + nonWord.ReplaceAllString(strings.ToLower(path.Base(file)), "_")
}

// draftRank puts first the ternary files that have a draft block. Whatever their types, they give the same model.
func draftRank(file string) int {
	words := wordsOf(file)
	hasDraft := strings.Contains(words, "_mtp_") && !strings.Contains(words, "_no_mtp_")
	if hasDraft && typeRank(file) < slices.Index(preferredTypes, "q1_0") {
		return 0
	}
	return 1
}

// typeRank is a file's place in preferredTypes, or past the end.
func typeRank(file string) int {
	words := wordsOf(file)
	for rank, name := range preferredTypes {
		if strings.Contains(words, "_"+name+"_") {
			return rank
		}
	}
	return len(preferredTypes)
}

func isPart(file string) bool {
	_, is := checkpoint.PartCount(file)
	return is
}

// laterParts returns the rest of a split GGUF file, given its first part.
func laterParts(first string) (parts []string) {
	count, _ := checkpoint.PartCount(first)
	for i := 1; i < count; i++ {
		parts = append(parts, checkpoint.Part(first, i))
	}
	return parts
}

// shards returns the files that a safetensors index names.
func shards(indexFile string, index []byte) ([]string, error) {
	var parsed struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := pyjson.Unmarshal(index, &parsed); err != nil {
		return nil, err
	}
	files := slices.Compact(slices.Sorted(maps.Values(parsed.Files)))
	dir, _ := path.Split(indexFile)
	for i := range files {
		files[i] = dir + files[i]
	}
	return files, nil
}

// companions returns the config, the tokenizer and the other small files to fetch with the weights.
// A GGUF file holds its own.
func companions(files []string, weights string) []string {
	if strings.HasSuffix(weights, ".gguf") {
		return nil
	}
	dir, _ := path.Split(weights)
	has := func(name string) bool { return slices.Contains(files, dir+name) }
	wanted := []string{dir + "config.json"}
	for _, name := range append(bundle.FileNames(), checkpoint.RotationFile, checkpoint.ManifestFile, checkpoint.AdapterConfigFile) {
		if has(name) && (name != "tokenizer.model" || !has("tokenizer.json")) {
			wanted = append(wanted, dir+name)
		}
	}
	return wanted
}

func filter(files []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !keep(file) })
}

// some lists files, as many as a message has room for.
func some(files []string) string {
	const room = 12
	if len(files) > room {
		return fmt.Sprintf("%s and %d more", strings.Join(files[:room], ", "), len(files)-room)
	}
	return strings.Join(files, ", ")
}
