package hdl_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

// need skips a test that lacks its tools, or fails it if TRIT_REQUIRE_HDL=1.
func need(t *testing.T, tools ...string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out %s", strings.Join(tools, ", "))
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			missing(t, err.Error())
		}
	}
}

func missing(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("TRIT_REQUIRE_HDL") == "1" {
		t.Fatal("TRIT_REQUIRE_HDL=1, but:", reason)
	}
	t.Skip(reason)
}

// A design is a folder that holds the RTL and the wrappers of testdata, with the
// parameters to build it. Tools run inside it, so their scripts hold no paths.
type design struct {
	t       *testing.T
	dir     string
	rtl     []string
	top     string
	maxCols int
	addSub  int
}

func newDesign(t *testing.T, maxCols, addSub int) *design {
	t.Helper()
	d := &design{t: t, dir: t.TempDir(), top: "tritcore", maxCols: maxCols, addSub: addSub}
	for _, folder := range []string{"rtl", "testdata"} {
		if err := os.CopyFS(d.dir, os.DirFS(folder)); err != nil {
			t.Fatal(err)
		}
	}
	d.rtl = slices.DeleteFunc(rtlFiles("*.sv"), func(name string) bool { return strings.HasPrefix(name, "tritcore_axi") })
	return d
}

func rtlFiles(pattern string) []string { return testkit.Must(fs.Glob(os.DirFS("rtl"), pattern)) }

// newWrapper is newDesign with tritcore_axi on top.
func newWrapper(t *testing.T, maxCols, addSub int) *design {
	t.Helper()
	d := newDesign(t, maxCols, addSub)
	d.top, d.rtl = "tritcore_axi", rtlFiles("*.sv")
	return d
}

func (d *design) read(name string) []byte {
	d.t.Helper()
	b, err := os.ReadFile(filepath.Join(d.dir, name))
	if err != nil {
		d.t.Fatal(err)
	}
	return b
}

// A fault is a deliberate mistake: one piece of text in one file, replaced.
type fault struct{ name, file, old, new string }

func (d *design) inject(f fault) {
	d.t.Helper()
	text := string(d.read(f.file))
	if n := strings.Count(text, f.old); n != 1 {
		d.t.Fatalf("%s holds %q %d times, want once", f.file, f.old, n)
	}
	if err := os.WriteFile(filepath.Join(d.dir, f.file), []byte(strings.Replace(text, f.old, f.new, 1)), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

func (d *design) command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = d.dir
	return cmd
}

// try runs a tool. Its error carries all that the tool printed.
func (d *design) try(argv ...string) error {
	if out, err := d.command(d.t.Context(), argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, out)
	}
	return nil
}

func (d *design) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// yosys reads the RTL and runs a script.
func (d *design) yosys(script string) error {
	prelude := fmt.Sprintf("read_verilog -sv %s; chparam -set MAX_COLS %d -set ADD_SUB %d %s; ",
		strings.Join(d.rtl, " "), d.maxCols, d.addSub, d.top)
	return d.try("yosys", "-q", "-p", prelude+script)
}
