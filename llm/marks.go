package llm

import "slices"

// marks returns the lengths at which later prompts are likely to part from this one.
// A recurrent model can resume only where it has left a snapshot, and leaves one at each.
func (m *Model) marks(p Prompt) []int {
	var marks []int

	// Other conversations share the first turn, which has the system message and the tools.
	endsTurn := func(id int) bool { return slices.Contains(p.ends, id) }
	if at := slices.IndexFunc(p.IDs[1:], endsTurn); at >= 0 { // a model may use one token for BOS and for the end
		marks = append(marks, at+2)
	}

	// A template prints the thinking of the turns since the user's last message, and drops it at the next.
	// A client may drop that of the answer which starts here at once.
	if p.ThinkingStart == "" {
		return marks
	}
	thinking, isToken := m.text.tokenizer.AddedToken(p.ThinkingStart)
	if !isToken {
		return marks
	}
	turns := 0
	if len(marks) > 0 {
		turns = marks[0] // a system message may speak of the mark
	}
	first := slices.Index(p.IDs[turns:], thinking)
	if first >= 0 {
		marks = append(marks, turns+first)
	}
	for at, id := range slices.Backward(p.IDs) {
		if endsTurn(id) {
			break
		}
		if id == thinking {
			return append(marks, at)
		}
	}
	return marks
}
