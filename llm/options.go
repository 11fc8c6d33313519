package llm

import (
	"errors"
	"log/slog"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// Options configure a [Model]. The zero value is a good choice.
type Options struct {
	// Workers is the most threads that compute. 0 is one for each CPU,
	// or beyond eight on Linux, for each physical core.
	Workers int

	// Kernel is a name from [tritfmt.Kernels]. "" is the best.
	Kernel string

	// Tokenizer is the path of a tokenizer's folder or file, to use in place of the model's own.
	Tokenizer string

	// NoTokenizer loads none. Requests must then give IDs, and results have no text.
	NoTokenizer bool

	// CacheBytes is the most memory for what the model remembers of all sequences. It is taken
	// as they grow. Past it, finished sequences are forgotten first, and then requests wait.
	// 0 is 2 GiB, or one full context if that is more, but at most half of the machine's memory.
	CacheBytes int64

	// HalfCache stores attention's keys and values as F16. That halves their memory and
	// speeds up long contexts, and it changes the logits slightly.
	HalfCache bool

	// BlockActivations rounds the input of a matrix that has one scale with a scale for each
	// 32 values, not one for the token. It suits a model that was trained with float
	// activations, such as TriLM, and it changes the logits.
	BlockActivations bool

	// NoScreen and NoDrafts turn off two ways to decode faster, neither of which changes a token.
	// The screen is a copy of a dense head, in under half of its size as BF16, that rules out most
	// tokens. Drafts are guesses at the next tokens, checked several at a time. They come from the
	// sequence's own repetitions, from the model's draft block if it has one, and from Draft.
	// NoScreen also saves the copy of each down projection that a relu2 model decodes with.
	NoScreen, NoDrafts bool

	// Int8Cache stores attention's keys and values in 8 bits, and computes attention in integers.
	// That takes little over half of HalfCache's memory and is much faster in long contexts,
	// and it changes the logits more. It cannot be set together with HalfCache.
	Int8Cache bool

	// Draft is the path of a smaller model with the same vocabulary, which guesses this one's tokens
	// whenever that is measured to save time. It shares the workers and CacheBytes. NoDrafts overrides it.
	Draft string

	// CacheDir is a folder in which what the model remembers of finished requests outlasts the process.
	// A prompt whose start is there counts it in [Result.Reused], and gives the same result as without.
	// Processes and models may share the folder, and it may be deleted at any time. Its files hold
	// the prompts and the answers. With it, Open hashes the model, and Close waits for the writes.
	CacheDir string

	// CacheDirBytes is the most that those files take. The least recently used go first. 0 is 10 GiB.
	CacheDirBytes int64

	// Logger gets one warning if CacheDir cannot be written, which fails no call. nil is [slog.Default].
	Logger *slog.Logger
}

func (o Options) cacheType() (kv.Type, error) {
	switch {
	case o.HalfCache && o.Int8Cache:
		return 0, errors.New("the options HalfCache and Int8Cache cannot both be set")
	case o.HalfCache:
		return kv.F16, nil
	case o.Int8Cache:
		return kv.Int8, nil
	default:
		return kv.F32, nil
	}
}
