package llm

import "time"

// A Token is one step of a continuation. The Texts of a call's tokens add up to its Result.Text.
type Token struct {
	ID   int
	Text string // whole characters; what may be the start of a character or a stop string comes with a later token
}

// A Candidate is a token and the natural logarithm of its probability.
type Candidate struct {
	ID      int
	Logprob float64
	Bytes   []byte // its spelling, which may be part of a character
}

// A StopReason says why a continuation ended.
type StopReason string

// The reasons to stop. A call that returns an error has none.
const (
	StopEnd       StopReason = "end"        // the model chose an end token, or completed the Schema's value or its calls
	StopString    StopReason = "stop"       // the text reached one of Request.Stop
	StopMaxTokens StopReason = "max_tokens" // there are Request.MaxTokens tokens, or the Schema's value was closed early to fit them
	StopContext   StopReason = "context"    // the same, for the context
)

// A Result is a continuation, or as much of one as was emitted before an error.
type Result struct {
	Text string
	IDs  []int // without an end token, but with those that make up a stop string
	Stop StopReason

	PromptIDs []int
	Logits    []float32 // after the prompt's last token, with Request.KeepLogits

	// The rest describe how it was computed, and so do depend on other calls.
	Reused  int           // tokens of the prompt that were found in the cache
	Drafted int           // tokens that came from drafts, and so took no forward pass of their own
	Prefill time.Duration // from the call until the first token was chosen
	Decode  time.Duration // from then until the last was
}
