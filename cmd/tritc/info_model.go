package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/internal/arch"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/text/bundle"
	"github.com/tritfmt/tritfmt/internal/text/chat"
)

// modelInfo is what a person asks first about a model.
type modelInfo struct {
	Family       string     `json:"family"`
	Layers       int        `json:"layers"`
	Context      int        `json:"context"`
	Parameters   int64      `json:"parameters"`
	DraftBlock   bool       `json:"draft_block"`
	ChatTemplate bool       `json:"chat_template"`
	Tools        bool       `json:"tools"`
	CacheBytes   cacheSizes `json:"cache_bytes"`

	noChat string // why there is no chat template to use
}

// cacheSizes are the memory of one full context, for each value of --kv.
type cacheSizes struct {
	F32  int64 `json:"f32"`
	F16  int64 `json:"f16"`
	Int8 int64 `json:"int8"`
}

// describeModel returns nil for a file that is not a model which can run.
func describeModel(f *tritfmt.File) *modelInfo {
	m, err := model.Load(f, model.Options{DraftBlock: true})
	if err != nil {
		return nil
	}
	fullContext := func(t kv.Type) int64 { return m.CacheLayout(t).Bytes(m.Context) }
	info := &modelInfo{
		Family:     m.Name,
		Layers:     m.Layers,
		Context:    m.Context,
		Parameters: countParameters(f.Tensors()),
		DraftBlock: m.HasDraftBlock(),
		CacheBytes: cacheSizes{fullContext(kv.F32), fullContext(kv.F16), fullContext(kv.Int8)},
	}
	info.describeChat(f)
	return info
}

// countParameters leaves out scales, the tokenizer, and what takes no part in the logits.
func countParameters(tensors []tritfmt.Tensor) (total int64) {
	for _, t := range tensors {
		isScales := strings.HasSuffix(t.Name, arch.ScalesOf)
		if isScales || strings.HasPrefix(t.Name, bundle.Prefix) || arch.Unused(arch.Canonical(t.Name)) {
			continue
		}
		elements := int64(1)
		for _, size := range t.Shape {
			elements *= int64(size)
		}
		total += elements
	}
	return total
}

func (info *modelInfo) describeChat(f *tritfmt.File) {
	t, err := loadTokenizer(f, "")
	var format *chat.Format
	if err == nil && t.ChatTemplate() != "" {
		format, err = chat.New(t)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		info.noChat = "no tokenizer"
	case err != nil:
		info.noChat = "cannot be used: " + err.Error()
	case format == nil:
		info.noChat = "no template"
	default:
		info.ChatTemplate = true
		info.Tools = format.TakesTools()
	}
}

func (info *modelInfo) print(w io.Writer) {
	fmt.Fprintf(w, "model    %s, %d layers, %s parameters", info.Family, info.Layers, roundCount(info.Parameters))
	if info.DraftBlock {
		fmt.Fprint(w, ", and a draft block")
	}
	sizes := info.CacheBytes
	fmt.Fprintf(w, "\ncontext  %d tokens, which take %s; %s with --kv f16, %s with int8\n",
		info.Context, byteCount(sizes.F32), byteCount(sizes.F16), byteCount(sizes.Int8))
	switch {
	case info.Tools:
		fmt.Fprintln(w, "chat     a template, with tools")
	case info.ChatTemplate:
		fmt.Fprintln(w, "chat     a template without tools, which tritc then describes itself")
	default:
		fmt.Fprintf(w, "chat     %s\n", printable(info.noChat))
	}
}

// roundCount writes a number as people say it of models.
func roundCount(n int64) string {
	switch {
	case n >= 999.5e6:
		return fmt.Sprintf("%.3g billion", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.3g million", float64(n)/1e6)
	}
	return fmt.Sprint(n)
}
