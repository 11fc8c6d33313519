package chat

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tritfmt/tritfmt/internal/text/chat/jinja"
)

type variables = map[string]jinja.Value

// efforts are the values of reasoning_effort, from the least to the most.
var efforts = []string{"minimal", "low", "medium", "high", "xhigh", "max"}

// variables returns what the options tell the template, apart from the conversation itself.
func (f *Format) variables(o Options) (variables, error) {
	v := variables{}
	switch {
	case o.Effort == "":
	case o.Effort == "none":
		v["enable_thinking"] = false
	case !slices.Contains(efforts, o.Effort):
		return nil, inField("Effort", "%.40q is not one of none, %s", o.Effort, strings.Join(efforts, ", "))
	default:
		v["enable_thinking"] = true
		if effort := f.nearestEffort(o.Effort); effort != "" {
			v["reasoning_effort"] = jinja.Literal(effort)
		}
	}
	if o.Thinking != nil {
		v["enable_thinking"] = *o.Thinking
	}
	for _, name := range slices.Sorted(maps.Keys(o.Variables)) {
		if name == "messages" || name == "tools" || name == "add_generation_prompt" {
			return nil, inField("Variables", "%q comes from the conversation, and cannot be set", name)
		}
		value, err := jinja.FromJSON(o.Variables[name])
		if err != nil {
			return nil, inField("Variables", "%.80q: %w", name, err)
		}
		if _, isSwitch := value.(bool); name == "enable_thinking" && !isSwitch { // a template takes "false" for true
			return nil, inField("Variables", "enable_thinking must be true or false")
		}
		v[name] = value
	}
	return v, nil
}

// nearestEffort returns the closest that the template takes, the higher of two, or "" if it takes none.
func (f *Format) nearestEffort(wanted string) string {
	at := slices.Index(efforts, wanted)
	for distance := range efforts {
		for _, i := range []int{at + distance, at - distance} {
			if i >= 0 && i < len(efforts) && slices.Contains(f.efforts, efforts[i]) {
				return efforts[i]
			}
		}
	}
	return ""
}

// findEfforts tries each, since templates raise an error for those that their model was not trained on.
func (f *Format) findEfforts(opening []turn) {
	if !strings.Contains(f.tokenizer.ChatTemplate(), "reasoning_effort") {
		return
	}
	for _, effort := range efforts {
		given := variables{"enable_thinking": true, "reasoning_effort": jinja.Literal(effort)}
		if _, err := f.render(opening, given, true, time.Time{}); err == nil {
			f.efforts = append(f.efforts, effort)
		}
	}
}
