// Package hub gets models: it downloads them from the Hugging Face Hub, and converts
// checkpoints to the .trit files that package llm opens.
//
// It shares the cache of huggingface_hub, and reads the same variables: HF_HOME,
// HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and others. Goroutines and
// processes may call it at once. An output appears whole or not at all.
package hub

// Options configure [Pull] and [Convert]. The zero value suits a published ternary model.
type Options struct {
	// Revision is the branch, tag or commit to pull, if the name has none. "" is main.
	Revision string

	// File is the path of the weights in a repository that has several. "" chooses the best.
	File string

	// Refresh makes Pull ask the Hub and convert again, even if the name has been pulled.
	Refresh bool

	// Output is the path of the file to write, in place of the usual one. It is written anew by every call.
	Output string

	// KeepDense holds [path.Match] patterns for matrices to leave in floats.
	// With "*", a model that is not ternary runs as it is.
	KeepDense []string

	// Force rounds floats to trits though they are not marked as BitNet's. That ruins an ordinary model.
	Force bool

	// EmbedType is how embeddings and other dense matrices are stored: "f32", "bf16",
	// or "auto" for BF16 wherever that is exact. "" is "auto".
	EmbedType string

	// NoBundle puts the tokenizer of X.trit into a folder X.tokenizer, and not into the file.
	// It is for Convert, or for Pull with an Output.
	NoBundle bool

	// Verify compares every tensor of the new file with the checkpoint.
	Verify bool

	// The callbacks may be nil. Their texts are for people, may change, and may quote untrusted files.

	// Progress is told how many bytes of a stage are done, starting at 0.
	// The stage "download" runs once for each file.
	Progress func(stage string, done, total int64)

	// Note is told of choices, retries and warnings.
	Note func(message string)

	// Summary is told what was written, a line at a time.
	Summary func(line string)
}

// withCallbacks returns options whose callbacks can all be called.
func (o Options) withCallbacks() Options {
	if o.Progress == nil {
		o.Progress = func(string, int64, int64) {}
	}
	if o.Note == nil {
		o.Note = func(string) {}
	}
	if o.Summary == nil {
		o.Summary = func(string) {}
	}
	return o
}
