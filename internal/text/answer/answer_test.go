package answer

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat/chattest"
	"github.com/tritfmt/tritfmt/internal/text/schema"
	"github.com/tritfmt/tritfmt/internal/text/tokenizer"
)

var tools = []schema.Tool{
	{Name: "name"},
	{Name: "f", Parameters: []byte(`{"type": "object", "required": ["name"], "properties": {
		"name": {"type": "string"}, "n": {"type": ["integer", "null"]}, "any": {}}}`)},
}

const object = `{"name": "f", "arguments": {"name": "é\"}", "any": {"a": [{}]}}}`

// samples has whole calls in each syntax.
var samples = [...]string{
	schema.TaggedJSON:  "<tool_call>\n" + object + "\n</tool_call>\n<tool_call>\n" + `{"name": "name", "arguments": {}}` + "\n</tool_call>",
	schema.TaggedXML:   "<tool_call>\n<function=f>\n<parameter=name>\né\n<b>\n</parameter>\n<parameter=n>\nNone\n</parameter>\n</function>\n</tool_call>",
	schema.BareJSON:    strings.Replace(object, "arguments", "parameters", 1),
	schema.TaggedArray: "<tool_call>\n[" + object + ", " + object + "]\n</tool_call>",
}

// A rig has a vocabulary whose tokens straddle the marks.
type rig struct {
	tokenizer  *tokenizer.Tokenizer
	vocabulary *schema.Vocabulary
	calls      [len(samples)]*schema.Calls
}

func newRig(plainTags bool) *rig {
	text := "<think>\nHm</think>\n\n" + samples[schema.TaggedJSON] + " or " + samples[schema.TaggedXML]
	file := testkit.Must(tritfmt.Parse(chattest.Model(chattest.Script{Template: chattest.Plain, Text: text, PlainTags: plainTags})))
	r := &rig{tokenizer: testkit.Must(tokenizer.LoadFS(testkit.Must(bundle.Inside(file))))}
	r.vocabulary = schema.NewVocabulary(r.tokenizer, r.tokenizer.Size())
	for syntax := range r.calls {
		r.calls[syntax] = testkit.Must(schema.CompileCalls(schema.CallSyntax(syntax), tools))
	}
	return r
}

// joined merges neighbouring pieces of one text.
func joined(parts []Part) (merged []Part) {
	for _, p := range parts {
		if last := len(merged) - 1; last >= 0 && merged[last].Kind == p.Kind && p.Kind != CallName && p.Kind != CallEnd {
			merged[last].Text += p.Text
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

// checkCalls returns how many calls are whole. Those must be valid, and a cut one must not look it.
func checkCalls(t *testing.T, text string, parts []Part) (whole int) {
	t.Helper()
	parts = joined(parts)
	for i, p := range parts {
		ended := i+1 < len(parts) && parts[i+1].Kind == CallEnd
		var arguments struct{ Name *string }
		switch {
		case p.Kind == CallName && p.Text != "f" && p.Text != "name":
			t.Fatalf("%q calls %q", text, p.Text)
		case p.Kind != Arguments:
		case i == 0 || parts[i-1].Kind != CallName, json.Valid([]byte(p.Text)) != ended:
			t.Fatalf("%q gives the parts %+v", text, parts)
		case ended && parts[i-1].Text == "f" && (json.Unmarshal([]byte(p.Text), &arguments) != nil || arguments.Name == nil):
			t.Fatalf("%q lacks its required argument: %s", text, p.Text)
		case ended:
			whole++
		}
	}
	return whole
}

// Any text gives the same parts however it is cut, and text that the grammar admits gives valid calls.
func FuzzParsers(f *testing.F) {
	rig := newRig(true)
	for syntax, text := range samples {
		f.Add(uint8(syntax), text)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		text = strings.ToValidUTF8(text, "\uFFFD")
		syntax := schema.CallSyntax(int(which) % len(samples))
		calls := rig.calls[syntax]
		atOnce := newParser(syntax, calls).parse(text)
		var piecewise []Part
		parser := newParser(syntax, calls)
		for _, char := range text {
			piecewise = append(piecewise, parser.parse(string(char))...)
		}
		m := calls.Start(rig.vocabulary)
		if !m.AcceptText([]byte(text)) {
			if slices.Contains(samples[syntax:syntax+1], text) {
				t.Fatalf("the grammar refuses %q", text)
			}
			return
		}
		if !slices.Equal(joined(atOnce), joined(piecewise)) {
			t.Fatalf("%q gives %+v at once, and %+v in pieces", text, atOnce, piecewise)
		}
		if whole := checkCalls(t, text, atOnce); m.Complete() && (whole == 0 || atOnce[len(atOnce)-1].Kind != CallEnd) {
			t.Fatalf("%q is complete, but gives %+v", text, atOnce)
		}
	})
}

// A model that tries to write a text, in tokens of any length, and otherwise picks at random.
func FuzzReader(f *testing.F) {
	rigs := []*rig{newRig(false), newRig(true)}
	value := testkit.Must(schema.Compile([]byte(`{"type": ["array", "integer"], "items": {"type": "boolean"}}`)))
	rng := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		settings := uint16(rng.Uint32())
		calls := samples[settings&3]
		fragments := []string{calls, calls, calls[:rng.IntN(len(calls))], "<think>", "</think>", "\n", "\n\n", "So ", "[true]", "STOP", CallOpen, "\xc3"}
		text := ""
		for range 1 + rng.IntN(5) {
			text += fragments[rng.IntN(len(fragments))]
		}
		f.Add(settings, rng.Uint64(), text)
	}
	f.Fuzz(func(t *testing.T, settings uint16, seed uint64, wanted string) {
		bit := func(i int) bool { return settings>>i&1 == 1 }
		rig := rigs[settings>>2&1]
		syntax := schema.CallSyntax(settings & 3)
		plan := Plan{
			Tokenizer: rig.tokenizer, Decoder: rig.tokenizer.NewDecoder(), Ends: rig.tokenizer.EndTokens(),
			ThinkOpen: "<think>", ThinkClose: "</think>", InThinking: bit(3), MayThink: bit(4),
			Vocabulary: rig.vocabulary, Calls: rig.calls[syntax], Syntax: syntax, Required: bit(5), OneCall: bit(6),
		}
		if bit(7) {
			plan.Value = value
		}
		if bit(8) {
			plan.Stops = []string{"STOP", " \n<"}
		}
		ids, steps, ended := rig.write(t, testkit.Must(NewReader(plan)), rand.New(rand.NewPCG(seed, 0)), wanted)

		var text, content string
		var parts []Part
		for _, step := range steps {
			text += step.Text
			parts = append(parts, step.Parts...)
		}
		for i, p := range parts {
			if !utf8.ValidString(p.Text) || i > 0 && p.Kind < CallName && p.Kind < parts[i-1].Kind {
				t.Fatalf("%q gives the parts %+v", text, parts)
			}
			if p.Kind == Content {
				content += p.Text
			}
		}
		stop := steps[len(steps)-1].Stop
		if all := rig.tokenizer.Decode(ids); stop == "" && text != all || !strings.HasPrefix(all, text+stop) {
			t.Fatalf("%q came out as %q, with the stop string %q", all, text, stop)
		}
		whole := checkCalls(t, text, parts)
		switch {
		case plan.Required && (content != "" || ended && whole == 0), plan.OneCall && whole > 1:
			t.Fatalf("%q has %d calls and the content %q", text, whole, content)
		case plan.Value != nil && ended && whole == 0 && !json.Valid([]byte(content)):
			t.Fatalf("%q has the content %q", text, content)
		case bit(8) && strings.Contains(content, "STOP"):
			t.Fatalf("the content %q has a stop string", content)
		}
	})
}

// write plays the model. ended is false if the limit stopped it.
func (rig *rig) write(t *testing.T, r *Reader, rng *rand.Rand, wanted string) (ids []int, steps []Step, ended bool) {
	logits := make([]float32, rig.tokenizer.Size())
	var spelling []byte
	for left := 150; left > 0; left-- {
		for id := range logits {
			logits[id] = rng.Float32()
			spelling = rig.tokenizer.AppendBytes(spelling[:0], id)
			if strings.HasPrefix(wanted, string(spelling)) || wanted == "" && slices.Contains(r.Ends, id) {
				logits[id] += 1 + 0.2*float32(len(spelling))
			}
		}
		if r.Constrained() {
			r.Mask(logits, left)
		}
		best := slices.Max(logits)
		if math.IsInf(float64(best), -1) {
			t.Fatalf("nothing can follow %q", rig.tokenizer.Decode(ids))
		}
		id := r.Overrule(slices.Index(logits, best))
		if slices.Contains(r.Ends, id) {
			return ids, append(steps, r.Add(-1, true)), true
		}
		ids = append(ids, id)
		wanted = wanted[min(len(wanted), len(rig.tokenizer.AppendBytes(nil, id))):]
		steps = append(steps, r.Add(id, left == 1))
		if steps[len(steps)-1].Done {
			return ids, steps, true
		}
	}
	return ids, steps, false
}
