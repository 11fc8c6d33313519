package gguf

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tritfmt/tritfmt/internal/checkpoint"
)

// describeRope carries the rotary embedding into the config, or refuses one
// that the config would misdescribe.
func (m *importer) describeRope() error {
	theta := m.meta.float(m.prefix+"rope.freq_base", 10000)
	m.config["rope_theta"] = jsonFloat(theta)
	scaling, err := m.ropeScaling(theta)
	if err != nil {
		return fmt.Errorf("%w; convert the model's safetensors instead", err)
	}
	if scaling != nil {
		m.config["rope_scaling"] = scaling
	}
	return nil
}

// ropeScaling returns the config's rope_scaling, or nil if there is to be none.
func (m *importer) ropeScaling(theta float32) (object, error) {
	turned, err := m.turnedElements()
	if err != nil {
		return nil, err
	}
	tables := make(map[string][]float32)
	for _, name := range []string{"rope_freqs", "rope_factors_short", "rope_factors_long"} {
		if tables[name], err = m.takeDivisors(name+".weight", turned); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name+".weight", err)
		}
	}
	// llama.cpp takes a factor without a type as linear, and a factor of 0 as none.
	factor := m.meta.float(m.prefix+"rope.scaling.factor", m.meta.float(m.prefix+"rope.scale_linear", 0))
	scaled := factor != 0 && factor != 1
	var scaling object
	switch kind, short, long := get(m.meta, m.prefix+"rope.scaling.type", "linear"), tables["rope_factors_short"], tables["rope_factors_long"]; {
	case !slices.Contains([]string{"none", "linear", "yarn", "longrope"}, kind):
		err = fmt.Errorf("unsupported rope scaling %q", kind)
	case kind == "longrope" || short != nil || long != nil:
		scaling, err = m.longRopeScaling(short, long, scaled && kind != "none")
	case kind == "yarn":
		scaling, err = m.yarnScaling(factor)
	case m.ropeFloat("attn_factor", 1) != 1:
		err = fmt.Errorf("%srope.scaling.attn_factor is set, which a config allows only for YaRN and LongRoPE", m.prefix)
	case kind == "linear" && scaled:
		scaling = object{"rope_type": "linear", "factor": jsonFloat(factor)}
	}
	if err != nil || tables["rope_freqs"] == nil {
		return scaling, err
	}
	llama3, err := llama3Scaling(tables["rope_freqs"], theta)
	switch {
	case err != nil:
		return nil, fmt.Errorf(`tensor "rope_freqs.weight": %w`, err)
	case llama3 == nil:
		return scaling, nil
	case scaling != nil:
		return nil, fmt.Errorf(`tensor "rope_freqs.weight": it comes on top of %s scaling`, scaling["rope_type"])
	}
	return llama3, nil
}

// turnedElements returns how many of a head's elements turn. Only in a hybrid or in Maple may that be a part.
func (m *importer) turnedElements() (int, error) {
	size := m.headSize()
	turned := m.meta.integer(m.prefix+"rope.dimension_count", size)
	switch values := m.meta.integer(m.prefix+"attention.value_length", size); {
	case size == 0:
	case values != size:
		return 0, fmt.Errorf("%sattention.value_length is %d, but a head has %d elements", m.prefix, values, size)
	case (m.recurrent != nil || m.arch.Name == "maple") && turned <= size:
		share := float64(turned) / float64(size)
		if int(float64(size)*share) < turned { // readers round the product down
			share = math.Nextafter(share, 1)
		}
		m.config["partial_rotary_factor"] = share
	case turned != size:
		return 0, fmt.Errorf("%srope.dimension_count is %d, but a head has %d elements", m.prefix, turned, size)
	}
	return min(turned, size), nil
}

// takeDivisors removes a tensor with a divisor for each pair's frequency, and
// returns its values, or nil if there is no such tensor.
func (m *importer) takeDivisors(name string, turned int) ([]float32, error) {
	const maxHeadSize = 1 << 16
	i := m.index(name)
	if i < 0 {
		return nil, nil
	}
	t := m.Tensors[i]
	if turned < 2 || turned > maxHeadSize || t.Len() != int64(turned/2) {
		return nil, fmt.Errorf("its %d values do not fit a head of %d", t.Len(), turned)
	}
	divisors := make([]float32, turned/2)
	if err := t.Values.Read(divisors, 0, new(checkpoint.Scratch)); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(divisors, func(d float32) bool { return !(d > 0 && d <= math.MaxFloat32) }) {
		return nil, errors.New("its values are not all finite and positive")
	}
	m.Tensors = slices.Delete(m.Tensors, i, i+1)
	return divisors, nil
}

func (m *importer) ropeFloat(key string, fallback float32) float32 {
	return m.meta.float(m.prefix+"rope.scaling."+key, fallback)
}

func (m *importer) originalContext() int {
	return m.meta.integer(m.prefix+"rope.scaling.original_context_length", m.meta.integer(m.prefix+"context_length", 0))
}

func (m *importer) yarnScaling(factor float32) (object, error) {
	if factor == 0 {
		factor = 1
	}
	if factor < 1 || m.ropeFloat("yarn_log_multiplier", 0) != 0 || m.ropeFloat("yarn_ext_factor", 1) != 1 {
		return nil, errors.New("unsupported YaRN: its factor is under 1, or it has a yarn_log_multiplier or a yarn_ext_factor")
	}
	scaling := object{"rope_type": "yarn", "factor": jsonFloat(factor), "original_max_position_embeddings": m.originalContext()}
	for _, key := range []string{"beta_fast", "beta_slow"} {
		if beta := m.ropeFloat("yarn_"+key, 0); beta != 0 {
			scaling[key] = jsonFloat(beta)
		}
	}
	if !get(m.meta, m.prefix+"rope.scaling.yarn_truncate", true) {
		scaling["truncate"] = false
	}
	// One key replaces the usual magnitude of the cosines and sines, and another multiplies it.
	usual := float32(1 + float64(0.1*math.Log(float64(factor))))
	magnitude := m.ropeFloat("yarn_attn_factor", usual) * m.ropeFloat("attn_factor", 1)
	if !(magnitude > 0 && magnitude <= math.MaxFloat32) {
		return nil, fmt.Errorf("YaRN's attention factor is %v", magnitude)
	}
	if magnitude != usual {
		scaling["attention_factor"] = jsonFloat(magnitude)
	}
	return scaling, nil
}

func (m *importer) longRopeScaling(short, long []float32, alsoScaled bool) (object, error) {
	if short == nil || long == nil || alsoScaled {
		return nil, errors.New("LongRoPE needs both rope_factors_short.weight and rope_factors_long.weight, and no rope.scaling.factor")
	}
	scaling := object{"rope_type": "longrope", "short_factor": short, "long_factor": long, "original_max_position_embeddings": m.originalContext()}
	if magnitude := m.ropeFloat("attn_factor", 0); magnitude != 0 {
		scaling["attention_factor"] = jsonFloat(magnitude)
	}
	return scaling, nil
}

// llama3Scaling returns the rope_scaling that gives the divisor
// of each frequency, or nil if all are 1. Only the factor varies among
// published models; the other parameters are assumed, and then checked.
func llama3Scaling(divisors []float32, theta float32) (object, error) {
	const low, high, context = 1.0, 4.0, 8192
	const tolerance = 1e-4
	factor := slices.Max(divisors)
	for j, divisor := range divisors {
		wavelength := 2 * math.Pi * math.Pow(float64(theta), float64(j)/float64(len(divisors)))
		kept := min(max((context/wavelength-low)/(high-low), 0), 1)
		if got := float64(divisor) * ((1-kept)/float64(factor) + kept); !(math.Abs(got-1) <= tolerance) {
			return nil, errors.New("it is not Llama 3's rope scaling, so no config describes it")
		}
	}
	if factor == 1 {
		return nil, nil
	}
	return object{
		"rope_type": "llama3", "factor": jsonFloat(factor), "original_max_position_embeddings": context,
		"low_freq_factor": jsonFloat(low), "high_freq_factor": jsonFloat(high),
	}, nil
}
