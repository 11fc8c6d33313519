package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tritfmt/tritfmt/llm"
)

// A chatRequest is a request of any of the three protocols for chats, in package llm's terms.
type chatRequest struct {
	settings
	llm.Conversation

	// origins has the client's name for each field that an llm.FieldError may name.
	origins map[string]string

	pieces map[int]*answerPieces // by turn
	values int                   // that the chat template will be given
}

type answerPieces struct{ thinking, content []string }

func (s *Server) newChatRequest(f fields, turnsField string) *chatRequest {
	c := &chatRequest{settings: s.takeSettings(f), pieces: map[int]*answerPieces{}}
	c.MaxTokens = 0
	c.origins = map[string]string{
		"Turns":      turnsField,
		"Tools":      "tools",
		"ToolChoice": "tool_choice",
		"ToolName":   "tool_choice",
		"Variables":  "chat_template_kwargs",
	}
	variables := f.takeObject("chat_template_kwargs")
	c.Variables = make(map[string]json.RawMessage, len(variables.members))
	for name, value := range variables.members {
		c.Variables[name] = value
		c.addValues(variables, name, countValues(value))
	}
	return c
}

// A chat template's values take about a hundred times the memory of their JSON, so they have a limit of their own.
const (
	maxValues     = 1 << 17
	valuesInATurn = 8 // or in a call, apart from its arguments
)

func (c *chatRequest) addValues(from fields, name string, count int) {
	c.values += count
	if c.values > maxValues {
		from.fail(name, "the turns, calls, tools and template variables are over the limit of %d JSON values", maxValues)
	}
}

// countValues returns about how many values a JSON text has, without checking it.
func countValues(text []byte) (count int) {
	inString := false
	for at := 0; at < len(text); at++ {
		switch b := text[at]; {
		case b == '\\':
			at++
		case b == '"':
			inString = !inString
		case !inString && (b == ',' || b == '[' || b == '{'):
			count++
		}
	}
	return count
}

// addTurn adds the turn that an object of the request gave.
func (c *chatRequest) addTurn(from fields, turn llm.Turn) {
	c.addValues(from, "", valuesInATurn)
	c.Turns = append(c.Turns, turn)
	c.origins[c.lastTurn()] = from.path
}

func (c *chatRequest) lastTurn() string { return fmt.Sprintf("Turns[%d]", len(c.Turns)-1) }

// addResult adds the result of a call, whose id is in the member named.
func (c *chatRequest) addResult(from fields, idMember, content string) {
	from.require(idMember)
	c.addTurn(from, llm.Turn{Role: "tool", CallID: from.takeString(idMember), Content: content})
	c.origins[c.lastTurn()+".CallID"] = from.pathOf(idMember)
}

// assistantTurn returns the last turn if it is the assistant's, and otherwise starts one.
// Responses and Messages give such a turn in several pieces.
func (c *chatRequest) assistantTurn(from fields) *llm.Turn {
	if !c.endsWithAssistant() {
		c.addTurn(from, llm.Turn{Role: "assistant"})
	}
	return &c.Turns[len(c.Turns)-1]
}

// addToAnswer adds a piece to the assistant's turn. The pieces are joined by settle.
func (c *chatRequest) addToAnswer(from fields, thinking, content string) {
	c.assistantTurn(from)
	turn := len(c.Turns) - 1
	if c.pieces[turn] == nil {
		c.pieces[turn] = new(answerPieces)
	}
	pieces := c.pieces[turn]
	pieces.thinking = append(pieces.thinking, thinking)
	pieces.content = append(pieces.content, content)
}

// settle joins the pieces of each turn, all at once, since joining them as they came would take quadratic time.
func (c *chatRequest) settle() {
	for turn, pieces := range c.pieces {
		c.Turns[turn].Thinking = joinLines(pieces.thinking...)
		c.Turns[turn].Content = joinLines(pieces.content...)
	}
}

func (c *chatRequest) endsWithAssistant() bool {
	return len(c.Turns) > 0 && c.Turns[len(c.Turns)-1].Role == "assistant"
}

// addCall adds a call to the assistant's turn. from has its name, and its arguments in the member named.
func (c *chatRequest) addCall(from fields, id, argumentsMember string) {
	from.require("name")
	call := llm.Call{ID: id, Name: from.takeString("name")}
	if from.isString(argumentsMember) { // OpenAI's wire has the object's JSON in a string
		call.Arguments = []byte(from.takeString(argumentsMember))
	} else {
		call.Arguments = from.takeRaw(argumentsMember)
	}
	c.addValues(from, argumentsMember, valuesInATurn+countValues(call.Arguments))
	turn := c.assistantTurn(from)
	origin := fmt.Sprintf("%s.Calls[%d]", c.lastTurn(), len(turn.Calls))
	c.origins[origin] = from.path
	c.origins[origin+".Name"] = from.pathOf("name")
	c.origins[origin+".Arguments"] = from.pathOf(argumentsMember)
	turn.Calls = append(turn.Calls, call)
}

// addTool adds the tool that an object describes, with its schema in the member named.
func (c *chatRequest) addTool(from fields, schemaMember string) {
	origin := fmt.Sprintf("Tools[%d]", len(c.Tools))
	c.origins[origin] = from.path
	c.origins[origin+".Name"] = from.pathOf("name")
	c.origins[origin+".Parameters"] = from.pathOf(schemaMember)
	c.addValues(from, schemaMember, countValues(from.members[schemaMember]))
	from.require("name")
	c.Tools = append(c.Tools, llm.Tool{
		Name:        from.takeString("name"),
		Description: from.takeString("description"),
		Parameters:  from.takeRaw(schemaMember),
	})
}

// takeToolChoice reads tool_choice and parallel_tool_calls, as both of OpenAI's protocols have them.
func (c *chatRequest) takeToolChoice(f fields) {
	parallel := true
	f.take("parallel_tool_calls", &parallel)
	c.OneCall = !parallel
	switch {
	case f.isString("tool_choice"):
		c.ToolChoice = llm.ToolChoice(f.takeOneOf("tool_choice", "auto", "none", "required"))
	case f.has("tool_choice"):
		choice := f.takeObject("tool_choice")
		choice.takeOneOf("type", "function")
		if choice.has("function") { // Responses has the name one level up
			choice = choice.takeObject("function")
		}
		c.takeToolName(choice)
	}
}

func (c *chatRequest) takeToolName(choice fields) {
	c.ToolName = choice.takeString("name")
	if c.ToolName == "" {
		choice.fail("name", "this is required")
	}
}

func (c *chatRequest) takeEffort(f fields, name string) {
	c.origins["Effort"] = f.pathOf(name)
	c.Effort = f.takeString(name)
}

// locate makes an error of package llm name the field that caused it, as the client knows it.
func (c *chatRequest) locate(err error) error {
	var located *llm.FieldError
	switch {
	case !errors.As(err, &located):
		return inField(c.origins["Turns"], err)
	case located.Field == "Schema":
		return c.locateSchema(err)
	}
	// Turns[2].Role, if it has no name of its own, goes by that of Turns[2].
	field := located.Field
	for field != "" && c.origins[field] == "" {
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
	return aboutField(c.origins[field], located)
}

// converse gives the model's answer to a listener.
func (s *Server) converse(x *exchange, c *chatRequest, l listener) error {
	chat := func(ctx context.Context, r llm.Request, emit func(llm.Delta) error) (llm.Reply, error) {
		return s.answerChat(ctx, c.Conversation, r, emit)
	}
	return c.locate(s.generate(x, generation{c.settings, chat}, l))
}

// takeParts reads a string, or the texts of a list of parts. kinds are the protocol's types for text.
func takeParts(f fields, name string, kinds ...string) (texts []string) {
	if f.isString(name) {
		return []string{f.takeString(name)}
	}
	for part := range f.takeObjects(name) {
		part.takeOneOf("type", kinds...)
		texts = append(texts, takeText(part))
	}
	return texts
}

func takeText(part fields) string {
	part.require("text")
	return part.takeString("text")
}

// joinLines joins the pieces of one text, as Responses and Messages give them.
func joinLines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}
