package project

import (
	"slices"
	"strings"
	"testing"
)

// layers lists the tree's folders from the bottom up. A package may import its own folder and the layers below.
// Folders that share a layer know nothing of each other.
var layers = [][]string{
	{"internal/sys"},
	{"internal/kernel"},
	{"."},
	{"internal/text"},
	{"internal/arch"},
	{"internal/checkpoint", "internal/runtime", "hdl", "internal/demo", "internal/project"},
	{"llm"},
	{"llm/hub", "llm/server", "internal/measure"},
	{"cmd/tritc"},
}

// place returns the folder of layers that holds a package, the deepest if several do, and that folder's layer.
func place(t *testing.T, pkg string) (folder string, layer int) {
	path := "." + strings.TrimPrefix(pkg, module)
	path = strings.TrimPrefix(path, "./")
	for height, folders := range layers {
		for _, candidate := range folders {
			holds := path == candidate || strings.HasPrefix(path, candidate+"/")
			if holds && len(candidate) > len(folder) {
				folder, layer = candidate, height
			}
		}
	}
	if folder == "" {
		t.Fatalf("%s is in no layer", pkg)
	}
	return folder, layer
}

func servesTests(pkg string) bool {
	return strings.HasSuffix(pkg, "test") || strings.HasSuffix(pkg, "/testkit")
}

func TestImportsGoDown(t *testing.T) {
	needToolchain(t)
	for line := range strings.Lines(runIn(t, root, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(line)
		pkg, imports := fields[0], fields[1:]
		if servesTests(pkg) {
			continue
		}
		folder, layer := place(t, pkg)
		for _, imported := range imports {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if servesTests(imported) {
				t.Errorf("%s imports %s, which is for tests", pkg, imported)
			} else if otherFolder, otherLayer := place(t, imported); otherFolder != folder && otherLayer >= layer {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
	}
}

func TestNoOtherModules(t *testing.T) {
	needToolchain(t)
	if modules := strings.Fields(runIn(t, root, "go", "list", "-m", "all")); len(modules) != 1 {
		t.Errorf("the module requires %q", modules[1:])
	}
}

func TestImportersLinkLittle(t *testing.T) {
	needToolchain(t)
	for pkg, unwanted := range map[string][]string{
		".":     {"net", "os/exec", "encoding/json", "runtime/cgo"},
		"./llm": {"net/http", "os/exec", "runtime/cgo", module + "/internal/checkpoint"},
	} {
		for path := range strings.FieldsSeq(runIn(t, root, "go", "list", "-deps", pkg)) {
			if slices.Contains(unwanted, path) {
				t.Errorf("importing %s links %s", pkg, path)
			}
		}
	}
}
