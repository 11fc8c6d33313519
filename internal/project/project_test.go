package project

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tritfmt/tritfmt/internal/testkit"
)

const (
	module = "github.com/tritfmt/tritfmt"
	root   = "../.."
)

func needToolchain(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("runs the go command")
	}
}

func runIn(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", command, err, out)
	}
	return string(out)
}

// exported lists a package's API, one declaration, field or method to a line.
func exported(pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, pkg.Name()+": "+fmt.Sprintf(format, args...)) }
	short := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("%s = %v", types.ObjectString(object, short), object.Val())
		case *types.TypeName:
			if fields, ok := object.Type().Underlying().(*types.Struct); ok {
				add("type %s struct, comparable: %v", name, types.Comparable(fields))
				for i := range fields.NumFields() {
					if f := fields.Field(i); f.Exported() {
						add("type %s struct, field %d: %s %s", name, i, f.Name(), types.TypeString(f.Type(), short))
					}
				}
			} else {
				add("%s", types.ObjectString(object, short))
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if method.Obj().Exported() {
					add("%s", types.ObjectString(method.Obj(), short))
				}
			}
		default:
			add("%s", types.ObjectString(object, short))
		}
	}
	return lines
}

func TestAPI(t *testing.T) {
	needToolchain(t)
	var api []string
	source := importer.ForCompiler(token.NewFileSet(), "source", nil)
	for _, path := range []string{module, module + "/hdl", module + "/llm", module + "/llm/hub", module + "/llm/server"} {
		api = append(api, exported(testkit.Must(source.Import(path)))...)
	}
	testkit.WantPromised(t, root+"/testdata/promised/api.txt", api)
}

// readmeBlocks returns the README's code blocks in one language, except those under a "not tested" comment.
func readmeBlocks(t *testing.T, language string) (blocks []string) {
	readme := string(testkit.Must(os.ReadFile(root + "/README.md")))
	for _, m := range regexp.MustCompile("(?s)(<!-- not tested[^>]*>\n)?```"+language+"\n(.*?)```").FindAllStringSubmatch(readme, -1) {
		if m[1] == "" {
			blocks = append(blocks, m[2])
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("the README has no %s block", language)
	}
	return blocks
}

// The README's offline commands run in order in a copy of the repository, and
// then its program that multiplies runs, as a module of its own, on the model that they made.
func TestREADME(t *testing.T) {
	needToolchain(t)
	clone := copyOfTree(t)
	t.Setenv("GOBIN", t.TempDir())
	t.Setenv("PATH", os.Getenv("GOBIN")+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("GOFLAGS", "-trimpath") // so that the build cache serves the next copy
	for _, block := range readmeBlocks(t, "sh") {
		// This test is part of "go test ./...".
		runIn(t, clone, "sh", "-ec", regexp.MustCompile(`(?m)^go test .*`).ReplaceAllString(block, ":"))
	}

	source := "package main\n" + `import ("fmt"; "log"; "` + module + `")` + "\nfunc main() {\n" + readmeBlocks(t, "go")[1] + "}\n"
	app := newModule(t, source, clone)
	runIn(t, clone, "cp", "tiny.trit", app)
	if out := runIn(t, app, "go", "run", "."); !regexp.MustCompile(`^\[(-?\d+ ?)+\]\n$`).MatchString(out) {
		t.Errorf("the program printed %q", out)
	}
}

// copyOfTree returns a copy of the repository, without its history or any model that was made in it.
func copyOfTree(t *testing.T) string {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are for a Unix shell")
	}
	clone := filepath.Join(t.TempDir(), "tritfmt")
	testkit.Check(t, os.Mkdir(clone, 0o777))
	for _, entry := range testkit.Must(os.ReadDir(root)) {
		if name := entry.Name(); name[0] != '.' && !strings.HasSuffix(name, ".trit") && !strings.HasSuffix(name, ".tokenizer") {
			runIn(t, root, "cp", "-R", name, clone)
			runIn(t, clone, "chmod", "-R", "u+w", name) // the module cache is read-only
		}
	}
	return clone
}

// newModule returns the folder of a program that takes this module from a clone, as the README says.
func newModule(t *testing.T, source, clone string) string {
	dir := t.TempDir()
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source), 0o666))
	runIn(t, dir, "go", "mod", "init", "app")
	runIn(t, dir, "go", "mod", "edit", "-replace", module+"="+clone)
	runIn(t, dir, "go", "mod", "tidy")
	return dir
}
