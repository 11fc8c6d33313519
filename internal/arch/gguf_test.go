package arch

import "testing"

func TestGGUFNamesGoBothWays(t *testing.T) {
	for _, c := range [][3]string{
		{"llama", "token_embd.weight", "model.embed_tokens.weight"},
		{"llama", "blk.12.attn_output.bias", "model.layers.12.self_attn.o_proj.bias"},
		{"bitnet", "blk.0.ffn_down.scale", "model.layers.0.mlp.down_proj.weight_scale"},
		{"bitnet", "blk.0.ffn_sub_norm.weight", "model.layers.0.mlp.ffn_sub_norm.weight"},
		{"qwen3", "blk.1.ffn_norm.weight", "model.layers.1.post_attention_layernorm.weight"},
		{"qwen3", "blk.1.attn_k_norm.weight", "model.layers.1.self_attn.k_norm.weight"},
		{"qwen3", "blk.1.attn_k_norm_in.weight", "model.layers.1.self_attn.k_proj.norm.weight"},
		{"qwen35", "blk.1.post_attention_norm.weight", "model.layers.1.post_attention_layernorm.weight"},
		{"qwen35", "blk.1.ssm_a", "model.layers.1.linear_attn.A"},
		{"qwen35", "blk.1.ssm_dt.bias", "model.layers.1.linear_attn.dt_bias"},
		{"qwen35", "blk.1.attn_gate.weight", "model.layers.1.linear_attn.in_proj_z.weight"},
	} {
		d, _ := FindDialect(c[0])
		if got, _ := d.FromGGUF(c[1]); got != c[2] {
			t.Errorf("%s: %s is %q, want %s", c[0], c[1], got, c[2])
		}
		if got, _ := d.ToGGUF(c[2]); got != c[1] {
			t.Errorf("%s: %s is %q, want %s", c[0], c[2], got, c[1])
		}
	}
	llama, _ := FindDialect("llama")
	for _, name := range []string{"", "output", "output.other", "attn_q.weight", "blk..attn_q.weight", "blk.x.attn_q.weight", "blk.0.output.weight", "blk.0.attn_q_norm.weight", "blk.0.ssm_a", "blk.0"} {
		if got, known := llama.FromGGUF(name); known {
			t.Errorf("%q is %q", name, got)
		}
	}
}

func TestEveryDialectHasAGraph(t *testing.T) {
	for _, d := range Dialects() {
		if _, err := findGraph(d.ModelType, []string{d.Class}); err != nil {
			t.Error(err)
		}
	}
}
