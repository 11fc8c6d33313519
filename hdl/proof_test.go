package hdl_test

import (
	"strings"
	"testing"
)

// prove runs a temporal induction on an output of properties.sv. The vector's
// memory and the adder tree become free inputs, which only admits more behaviour.
func (d *design) prove(property string) error {
	return d.yosys("read_verilog -sv properties.sv; hierarchy -top properties; " +
		"cutpoint tritcore/vector tritcore/tree; prep -flatten -top properties; " +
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
