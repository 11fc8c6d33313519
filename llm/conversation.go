package llm

import "encoding/json"

// A Conversation is what [Model.Chat] answers. Special tokens in any of its text stay text.
type Conversation struct {
	Turns []Turn
	Tools []Tool

	ToolChoice ToolChoice // "" is ToolsAuto
	ToolName   string     // if set, the answer is one call of this tool
	OneCall    bool       // end the answer with its first call

	// Effort is how long to think: "none", "minimal", "low", "medium", "high", "xhigh" or "max".
	// The chat template gets the nearest that it takes. "" leaves it to the template.
	Effort string

	// Variables are given to the chat template as they are. They override Effort and Request.Thinking.
	Variables map[string]json.RawMessage

	// Continue goes on with the last turn, which must be the assistant's, instead of starting one.
	// The reply has only what is added.
	Continue bool
}

// A Turn is what one party says.
type Turn struct {
	Role     string // "system" or "developer", "user", "assistant", or "tool" for the result of a call
	Content  string
	Thinking string // an assistant's, which the chat template keeps or drops
	Calls    []Call // an assistant's
	CallID   string // the ID of the call whose result this is
}

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string

	// Parameters is a JSON Schema for the object of arguments, or nil if there are none.
	// A keyword that cannot be enforced is shown to the model, and is no error.
	Parameters json.RawMessage
}

// A Call is one use of a tool.
type Call struct {
	ID, Name  string
	Arguments json.RawMessage // a JSON object
}

// A ToolChoice says whether an answer has calls.
type ToolChoice string

// The choices. With each of them the prompt describes the tools.
const (
	ToolsAuto     ToolChoice = "auto"     // the model decides
	ToolsNone     ToolChoice = "none"     // it has none
	ToolsRequired ToolChoice = "required" // after any thinking, it is nothing but calls
)

// A Delta is a piece of an answer. Thinking comes first, then content, then calls.
// Apart from Text, a Delta has one field, or CallID and CallName, or none.
type Delta struct {
	// PromptTokens is in the first Delta, which comes once the request is known to be valid, before the prompt is read.
	PromptTokens int

	// Text is the answer as the model writes it, marks included. There is a Delta for each token, and
	// their Texts add up to the reply's.
	Text string

	Thinking string
	Content  string

	CallID, CallName string // a call begins
	Arguments        string // more of the latest call's; they are valid JSON only once the call is whole
}

// A Reply is an answer, or as much of one as was emitted before an error.
type Reply struct {
	// Turn can be appended to the conversation as it is. It lacks a call that a limit cut short.
	Turn Turn
	Result

	ThinkingTokens int    // how many of the IDs are thinking and its marks
	StopString     string // the one that was reached, if Stop is StopString
}
