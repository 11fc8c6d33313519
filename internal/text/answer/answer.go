// Package answer follows a continuation as its tokens are chosen. It splits the text into thinking, content and
// calls of tools, ends it at a stop string, and says which tokens may come next in a call or a schema's value.
//
// One Reader does all three, so that nothing is ever reported as a call that was not constrained as one.
//
//	undecided --> thinking --> undecided --> content --> calling
//	    |                          |-------> calling
//	    '--> as after thinking     '-------> inValue
package answer

import (
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

// A Plan says what a continuation may hold. With only a Tokenizer and a Decoder, all of it is content.
type Plan struct {
	Tokenizer *tokenizer.Tokenizer
	Decoder   *tokenizer.Decoder
	Ends      []int    // the tokens that end it
	Stops     []string // the text that ends it, if that is content and no schema's value

	ThinkOpen, ThinkClose string // "" if there is no thinking to tell apart
	InThinking            bool   // the prompt has opened the thinking
	MayThink              bool   // the model may open it even before a value or a required call
	Continues             bool   // the prompt ends within the turn's text
	Written               string // the turn's content so far, if it does

	Vocabulary *schema.Vocabulary // for Value and Calls
	Value      *schema.Schema     // of the content, or nil
	Calls      *schema.Calls      // nil if there are to be none
	Syntax     schema.CallSyntax
	Required   bool // the answer is calls, and has no content
	OneCall    bool // it ends with the first
}

// A Kind says what a Part is.
type Kind int

// A call is a CallName, any number of Arguments, and a CallEnd unless it is cut short.
const (
	Thinking  Kind = iota
	Content        // without the white space before a call
	CallName       // the tool's whole name
	Arguments      // a piece of a JSON object, whatever the syntax; the closing brace comes just before CallEnd
	CallEnd        // it has no text
)

// A Part is a piece of the answer. The marks are in none, and nor are the line breaks next to them.
type Part struct {
	Kind Kind
	Text string
}

// A Step is what one token adds.
type Step struct {
	Text    string // as the model wrote it, marks included, in whole characters
	Holding bool   // more text is held back, as the start of a character or perhaps of a stop string
	Parts   []Part
	Thought bool // the token is thinking, or one of its marks

	Done bool   // nothing more can follow
	Stop string // the stop string that is the reason, if one is
}

// The tags around calls, in the syntaxes that have any, and the token that Llama 3 may put before its own.
const (
	CallOpen  = "<tool_call>"
	callClose = "</tool_call>"
	pythonTag = "<|python_tag|>"
)
