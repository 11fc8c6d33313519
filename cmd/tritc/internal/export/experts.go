package export

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tritfmt/tritfmt/internal/arch"
)

// describeExperts adds a mixture's sizes, and Maple's windows and clamps.
func (p *ggufPlan) describeExperts() error {
	c, e := p.config, &p.config.Experts
	if e.Count == 0 {
		return nil
	}
	p.setOwn("expert_count", e.Count)
	p.setOwn("expert_used_count", e.Used)
	p.setOwn("expert_feed_forward_length", e.FFN)
	clamps := make([]float32, c.Layers)
	slides := make([]bool, c.Layers)
	window := c.Context // llama.cpp wants one even if no layer has it
	for layer := range c.Layers {
		clamps[layer] = e.Clamp(layer)
		slides[layer] = c.Window(layer) > 0
		window = cmp.Or(c.Window(layer), window)
	}
	switch {
	case p.dialect.Name == "maple" && p.find(arch.Weight(arch.Head)) == nil:
		return errors.New("its maple graph needs a head apart from the embeddings")
	case p.dialect.Name == "maple":
		p.setOwn("attention.sliding_window", window)
		p.setOwn("attention.sliding_window_pattern", slides)
		p.setOwn("swiglu_clamp_exp", clamps)
	case e.HasClamps():
		return fmt.Errorf("its %s graph has no swiglu_clamp", p.dialect.Name)
	}
	return nil
}

// stacked returns the model's tensors, with each module of a layer's experts as one.
func (s *source) stacked() []*tensor {
	var tensors []*tensor
	for _, t := range s.tensors {
		name, expert, isExpert := arch.StackOf(t.name)
		switch {
		case !isExpert:
			tensors = append(tensors, t)
		case expert == 0:
			stack := &tensor{name: name, shape: append([]int{s.config.Experts.Count}, t.shape...)}
			for i := range s.config.Experts.Count {
				stack.experts = append(stack.experts, s.find(arch.InStack(name, i)))
			}
			tensors = append(tensors, stack)
		}
	}
	return tensors
}

// rotatedStack returns the name under which GGUF's rotation lists a matrix: its stack's, if it is an expert's.
func (p *ggufPlan) rotatedStack(name string) (string, error) {
	stack, expert, isExpert := arch.StackOf(name)
	if !isExpert {
		return name, nil
	}
	if next := arch.InStack(stack, (expert+1)%p.config.Experts.Count); !p.config.Rotation.Matrices[next] {
		return "", fmt.Errorf("it rotates all of a stack's experts or none, and only some of %q are rotated", stack)
	}
	return stack, nil
}
