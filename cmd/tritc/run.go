package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/measure/bench"
	"github.com/tritfmt/tritfmt/llm"
)

func runCommand() command {
	return command{
		name:     "run",
		synopsis: "--model FILE [--chat] [--prompt TEXT] [flags]",
		summary:  "Continue a prompt, or answer one instruction",
		details:  "The prompt may also be a plain argument after the model.\nThe text streams to standard output, and the speeds follow on standard error.",
		example:  `tritc run --model bitnet.trit --prompt "The capital of France is" --temperature 0`,
		define:   func(flags *flag.FlagSet) action { return declareRunFlags(flags).run },
	}
}

type runFlags struct {
	flags    *flag.FlagSet
	model    *modelFlags
	sampling *samplingFlags

	prompt, system, file, schema  string
	chat, demo, anyObject, asJSON bool
}

func declareRunFlags(flags *flag.FlagSet) *runFlags {
	f := &runFlags{flags: flags, model: declareWriterFlags(flags), sampling: declareSamplingFlags(flags, 256)}
	flags.StringVar(&f.prompt, "prompt", "", "the `TEXT` to continue; without it or --file, standard input")
	flags.StringVar(&f.file, "file", "", "put the document at `PATH` before the prompt; - is standard input")
	flags.BoolVar(&f.chat, "chat", false, "give the prompt to the model as a message, through its chat template")
	flags.StringVar(&f.system, "system", "", "with --chat, the system message's `TEXT`")
	flags.BoolVar(&f.demo, "demo", false, "run the tiny model that is built in, in place of a file")
	flags.BoolVar(&f.anyObject, "json-object", false, "allow only text that is a JSON object")
	flags.StringVar(&f.schema, "json-schema", "", "allow only JSON that fits a `SCHEMA`, given as it is or as a file's path")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object")
	flags.BoolVar(&f.sampling.settings.IgnoreEnd, "ignore-eos", false, "go on past end tokens")
	flags.BoolVar(&f.sampling.settings.KeepLogits, "logits", false, "with --json, add the logits after the prompt's last token")
	return f
}

func (f *runFlags) run(c *console, args []string) error {
	args, err := f.takePrompt(args)
	if err != nil {
		return err
	}
	r, err := f.sampling.request()
	switch {
	case err != nil:
		return err
	case r.KeepLogits && !f.asJSON:
		return usagef("--logits needs --json")
	case !f.chat && (wasSet(f.flags, "system") || r.Thinking != nil):
		return usagef("--system and --think need --chat")
	case f.anyObject && f.schema != "":
		return usagef("give --json-object or --json-schema, not both")
	case f.demo && (len(args) > 0 || wasSet(f.flags, "model")):
		return usagef("--demo takes no model")
	case f.demo:
		f.model.builtIn = demo.Model
	}
	ctx := c.abortable()
	return f.model.with(c, args, func(m *llm.Model) error {
		if err := f.addInput(ctx, c, &r); err != nil {
			return err
		}
		return f.continuePrompt(ctx, c, m, f.sampling.model.apply(c, m, r))
	})
}

// takePrompt makes --prompt of a plain argument after the model, and returns the others.
func (f *runFlags) takePrompt(args []string) ([]string, error) {
	models := 1
	if wasSet(f.flags, "model") {
		models = 0
	}
	switch {
	case len(args) <= models:
		return args, nil
	case len(args) > models+1:
		return nil, usagef("name one model and at most one prompt; put a prompt of several words in quotes")
	case wasSet(f.flags, "prompt"):
		return nil, usagef("name one model, and give the prompt once")
	}
	return args[:models], f.flags.Set("prompt", args[models])
}

// addInput gives the request its prompt and its schema.
func (f *runFlags) addInput(ctx context.Context, c *console, r *llm.Request) (err error) {
	text, source := f.prompt, f.file
	if source == "" && !wasSet(f.flags, "prompt") && !f.demo {
		source = "-"
	}
	if source != "" {
		if text, err = c.readText(ctx, source, maxTextBytes); err != nil {
			return err
		}
		if f.file != "" {
			text = withPlainLineEnds(text)
		}
		if f.prompt != "" {
			text = strings.TrimRight(text, "\n") + "\n\n" + f.prompt
		} else if f.chat { // as chat reads a line
			text = strings.TrimSuffix(strings.TrimSuffix(text, "\n"), "\r")
		}
	}
	r.Prompt = text

	switch schema := f.schema; {
	case f.anyObject:
		r.Schema = []byte(`{"type": "object"}`)
	case strings.HasPrefix(strings.TrimSpace(schema), "{"):
		r.Schema = []byte(schema)
	case schema != "":
		schema, err = c.readText(ctx, schema, maxTextBytes)
		r.Schema = []byte(schema)
	}
	return err
}

// write continues the request's prompt, or with --chat answers it.
func (f *runFlags) write(ctx context.Context, c *console, m *llm.Model, r llm.Request) (llm.Result, error) {
	out := c.modelText()
	if f.asJSON {
		out = io.Discard
	}
	if !f.chat {
		return generate(r, out, func(r llm.Request, write func(string) error) (llm.Result, error) {
			return m.Generate(ctx, r, func(t llm.Token) error { return write(t.Text) })
		})
	}
	message := r.Prompt
	r.Prompt = ""
	talk, err := c.newConversation(m, r, f.system)
	if err != nil {
		return llm.Result{}, err
	}
	return talk.say(ctx, message, out)
}

func (f *runFlags) continuePrompt(ctx context.Context, c *console, m *llm.Model, r llm.Request) error {
	result, err := f.write(ctx, c, m, r)
	if !f.asJSON && len(result.IDs) > 0 {
		fmt.Fprintln(c.stdout)
	}
	if err != nil {
		return err
	}
	if f.asJSON {
		object := map[string]any{"prompt_ids": result.PromptIDs, "ids": result.IDs, "text": result.Text, "stop": result.Stop}
		if result.Logits != nil {
			object["logits"] = result.Logits
		}
		if f.model.options.CacheDir != "" {
			object["cached_tokens"] = result.Reused
		}
		fmt.Fprintln(c.stdout, toJSON(object))
	}

	steps := len(result.IDs) - 1 // the first token comes with the prompt
	switch result.Stop {
	case llm.StopContext:
		c.notef("stopped at the model's context length")
	case llm.StopEnd:
		if steps++; !f.chat && strings.TrimSpace(result.Text) == "" && canChat(m) {
			c.notef("the model wrote nothing; it has a chat template, so try --chat")
		}
	}
	c.notef("prompt: %d tokens, %.1f tokens/s; generated: %d tokens, %.1f tokens/s",
		len(result.PromptIDs), bench.Rate(float64(len(result.PromptIDs)), result.Prefill),
		len(result.IDs), bench.Rate(float64(max(0, steps)), result.Decode))
	if f.model.options.CacheDir != "" {
		c.notef("cached: %d of the prompt's %d tokens", result.Reused, len(result.PromptIDs))
	}
	if stats := m.Stats(); stats.Guessed > 0 {
		c.notef("drafts: kept %d of %d guessed tokens", stats.Drafted, stats.Guessed)
	}
	return nil
}

func canChat(m *llm.Model) bool {
	_, err := m.Prompt(llm.Request{Messages: []llm.Message{{Role: "user", Content: "Hello"}}})
	return err == nil
}
