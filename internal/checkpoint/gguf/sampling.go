package gguf

import "math"

// A SamplingKey is one of the settings that a model recommends, under both of its names.
type SamplingKey struct {
	GGUF       string
	Generation string // in generation_config.json
	IsCount    bool
	least      float64
	most       float64
}

// SamplingKeys returns the settings that both formats have.
func SamplingKeys() []SamplingKey {
	const prefix = "general.sampling."
	return []SamplingKey{
		{GGUF: prefix + "temp", Generation: "temperature", most: math.MaxFloat32},
		{GGUF: prefix + "top_k", Generation: "top_k", IsCount: true, most: math.MaxInt32},
		{GGUF: prefix + "top_p", Generation: "top_p", most: 1},
		{GGUF: prefix + "min_p", Generation: "min_p", most: 1},
		{GGUF: prefix + "penalty_repeat", Generation: "repetition_penalty", least: math.SmallestNonzeroFloat32, most: math.MaxFloat32},
	}
}

// Allows reports whether the setting can have a value.
func (k SamplingKey) Allows(value float64) bool {
	return value >= k.least && value <= k.most && (!k.IsCount || value == math.Trunc(value))
}

// describeSampling adds the file's settings to a generation_config.json. The model runs without them, so a bad one is only left out.
func (m *importer) describeSampling(generation object) {
	for _, key := range SamplingKeys() {
		if !m.meta.has(key.GGUF) {
			continue
		}
		value := math.NaN()
		switch stored := m.meta.values[key.GGUF].(type) {
		case float64:
			value = stored
		case int64:
			value = float64(stored)
		}
		if key.IsCount {
			value = max(value, 0) // llama.cpp takes any top-k below 1 as none
		}
		switch {
		case !key.Allows(value):
			m.Warnf("%s is left out, since its value is of the wrong type or range", key.GGUF)
		case key.IsCount:
			generation[key.Generation] = int(value)
		default:
			generation[key.Generation] = jsonFloat(float32(value))
		}
	}
	// transformers heeds these four only with do_sample.
	for _, key := range []string{"temperature", "top_k", "top_p", "min_p"} {
		if generation[key] != nil {
			generation["do_sample"] = generation["temperature"] != jsonFloat(0)
		}
	}
}
