package hdl_test

import (
	"strings"
	"testing"
)

// prove runs a temporal induction on an output of properties.sv. The vector's
// memory and the adder tree become free inputs, which only admits more behaviour.
func (d *design) prove(property string) error {
	return d.yosys("read_verilog -sv properties.sv; hierarchy -top properties; " +
		"cutpoint */vector */tree; prep -flatten -top properties; " +
		"sat -verify -tempinduct -maxsteps 8 -prove " + property + " 1")
}

func TestProofs(t *testing.T) {
	need(t, "yosys")
	t.Parallel()
	for property, breaks := range map[string]fault{
		"output_holds":  impatientOutput(),
		"err_is_sticky": forgetfulErr(),
	} {
		t.Run(property, func(t *testing.T) {
			t.Parallel()
			rtl := newDesign(t, defaultCols, 0)
			rtl.must(rtl.prove(property))
			rtl.inject(breaks)
			if err := rtl.prove(property); err == nil || !strings.Contains(err.Error(), "proof did fail") {
				t.Errorf("with the fault %q: want a failed proof, got %v", breaks.name, err)
			}
		})
	}
}

// proveAssertions returns what ABC says of a module of axi_properties.sv. Its
// engines, unlike yosys's induction, find the invariants that a proof needs. The
// core, the queue's memory and the job's numbers become free inputs.
func (d *design) proveAssertions(module, engine string) string {
	d.t.Helper()
	d.must(d.try("yosys", "-q", "-p", strings.Join([]string{
		"read_verilog -sv -lib tritcore_engine.sv",
		"read_verilog -sv -defer -formal axi_properties.sv " + strings.Join(rtlFiles("tritcore_axi*.sv"), " "),
		"hierarchy -top " + module,
		"proc; cutpoint t:*tritcore_engine* t:$memrd*; flatten",
		"expose -input w:accelerator.?_last w:accelerator.?_addr w:accelerator.bad_* w:accelerator.overlap w:accelerator.words w:accelerator.registers.all",
		"opt_expr -keepdc; opt_clean; techmap; setundef -undriven -anyseq; aigmap; write_aiger -zinit proof.aig",
	}, "; ")))
	out, err := d.command(d.t.Context(), "yosys-abc", "-c", "read proof.aig; fold; strash; scleanup; "+engine).CombinedOutput()
	d.must(err)
	return string(out)
}

func TestAXIProofs(t *testing.T) {
	need(t, "yosys", "yosys-abc")
	t.Parallel()
	const pdr, bdd = "pdr -T 300", "dc2; reach -B 1000000 -F 1000"
	for _, c := range []struct {
		module, engine string
		breaks         fault
	}{
		{"axi_handshakes", pdr, fault{"a failure withdraws a request", "tritcore_axi_bursts.sv", "(valid && !ready)", "(valid && !ready && run)"}},
		{"axi_bursts", bdd, fault{"bursts of full length", "tritcore_axi_bursts.sv", ": ~word_q[7:0])", ": 8'hff)"}},
		{"axi_wlast", pdr, fault{"a burst begins inside another", "tritcore_axi_writer.sv", " && !sending_q && !unanswered_q[4]", ""}},
	} {
		t.Run(c.module, func(t *testing.T) {
			t.Parallel()
			rtl := newWrapper(t, defaultCols, 0)
			if out := rtl.proveAssertions(c.module, c.engine); !strings.Contains(out, "Property proved") && !strings.Contains(out, "proved unreachable") {
				t.Errorf("not proved:\n%s", out)
			}
			rtl.inject(c.breaks)
			if out := rtl.proveAssertions(c.module, c.engine); !strings.Contains(out, "was asserted in frame") {
				t.Errorf("with the fault %q: want a counterexample, got:\n%s", c.breaks.name, out)
			}
		})
	}
}
