package checkpoint

import (
	"fmt"
	"regexp"
	"strconv"
)

// partName matches the end of the name that llama-gguf-split or transformers gives to a part of a model.
var partName = regexp.MustCompile(`-\d{5}-of-(\d{5})(\.gguf|\.safetensors)$`)

// PartCount returns the number of parts that a file's name announces, and reports whether it is named as a part.
func PartCount(path string) (count int, isPart bool) {
	match := partName.FindStringSubmatch(path)
	if match == nil {
		return 0, false
	}
	count, _ = strconv.Atoi(match[1]) // five digits
	return count, true
}

// Part returns the path of a split model's part, counted from 0, given that of any part.
// Other paths stay as they are.
func Part(path string, index int) string {
	return partName.ReplaceAllString(path, fmt.Sprintf("-%05d-of-$1$2", index+1))
}

// FirstPart is Part for the part that describes the model.
func FirstPart(path string) string { return Part(path, 0) }

// Unsplit returns a part's path without its number and ending.
func Unsplit(path string) string { return partName.ReplaceAllString(path, "") }
