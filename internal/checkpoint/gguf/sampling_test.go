package gguf

import (
	"fmt"
	"math"
	"testing"
)

func TestSamplingSettings(t *testing.T) {
	for _, c := range []struct {
		keys     map[string]any
		want     string
		warnings int
	}{
		{object{"temp": 0.0, "top_k": int64(-1), "penalty_repeat": int64(2)}, "map[do_sample:false repetition_penalty:2.0 temperature:0.0 top_k:0]", 0},
		{object{"top_p": float64(float32(0.9))}, "map[do_sample:true top_p:0.9]", 0},
		{object{"temp": "hot", "top_k": 1.5, "top_p": 2.0, "min_p": math.NaN(), "penalty_repeat": 0.0}, "map[]", 5},
	} {
		m := importer{meta: &metadata{values: object{}}}
		for key, value := range c.keys {
			m.meta.values["general.sampling."+key] = value
		}
		generation := object{}
		if m.describeSampling(generation); fmt.Sprint(generation) != c.want || len(m.Warnings) != c.warnings {
			t.Errorf("%v gives %v, with the warnings %q", c.keys, generation, m.Warnings)
		}
	}
}
