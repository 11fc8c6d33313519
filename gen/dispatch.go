package main

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"slices"
	"strings"
)

// A routine is one function, generated for every kernel. Assembly checks no
// bounds, and every count that it is given must be at least 1.
type routine struct {
	name      string
	doc       string // follows the name in the Go comment
	sig       signature
	perKernel bool // otherwise the kernels of an isa share one copy
	width     int  // bytes of each vector register to use; 0 for all
	asStruct  bool // Go callers pass the arguments by name, in a struct
	// copyFor, if set, names the copy that a kernel uses; "" means that it has none.
	copyFor func(k kernel) string
	body    func(m machine, k kernel)
}

func (r routine) registerWidth(k kernel) int {
	if r.width != 0 {
		return r.width
	}
	return k.width
}

// suffix tells the copy that a kernel uses from the routine's others.
func (r routine) suffix(k kernel) string {
	switch {
	case r.copyFor != nil:
		return r.copyFor(k)
	case r.perKernel:
		return cmp.Or(k.extends, k.id)
	}
	return k.name
}

// A variant is one copy of a routine and the kernels that it serves.
type variant struct {
	symbol  string
	kernels []kernel
}

func (r routine) variants(kernels []kernel) (variants []variant) {
	for _, k := range kernels {
		if r.suffix(k) == "" {
			continue
		}
		symbol := r.name + r.suffix(k)
		if i := slices.IndexFunc(variants, func(v variant) bool { return v.symbol == symbol }); i >= 0 {
			variants[i].kernels = append(variants[i].kernels, k)
		} else {
			variants = append(variants, variant{symbol, []kernel{k}})
		}
	}
	return variants
}

// A signature is Go source. Each parameter has its own type, one of a slice,
// int, int32, uint32 or float32; a result is one of the last three.
type signature struct{ params, result string }

type param struct{ name, typ string }

func (s signature) String() string { return strings.TrimSpace("(" + s.params + ") " + s.result) }

func (s signature) list() (params []param) {
	for text := range strings.SplitSeq(s.params, ", ") {
		name, typ, _ := strings.Cut(text, " ")
		params = append(params, param{name, typ})
	}
	return params
}

func (s signature) isSlice(name string) bool {
	return slices.ContainsFunc(s.list(), func(p param) bool { return p.name == name && p.isSlice() })
}

func (p param) isSlice() bool { return strings.HasPrefix(p.typ, "[]") }

const noRoutine = `"no assembly for kernel " + k.String()`

// dispatch returns the Go file that declares the unit's routines for the given
// kernels, and a switch over each. A direct call keeps arguments off the heap
// where a func value would not. The switches are not inlined because assembly
// cannot be preempted, and their prologues are where the scheduler gets its turn.
func (u unit) dispatch(constraint string, kernels []kernel) ([]byte, error) {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\n//go:build %s\n\npackage %s\n\n", generatedNotice, constraint, u.pkg)
	fmt.Fprintf(&b, "import %q\n\n%s\n", "github.com/tritfmt/tritfmt/internal/kernel/cpu", u.extra(kernels))
	for _, r := range u.routines {
		params, prefix := r.sig.params, ""
		if r.asStruct {
			params, prefix = "a *"+r.name+"Args", "a."
			fmt.Fprintf(&b, "type %sArgs struct {\n%s\n}\n\n", r.name, strings.ReplaceAll(r.sig.params, ", ", "\n"))
		}
		var args []string
		for _, p := range r.sig.list() {
			args = append(args, prefix+p.name)
		}
		call := "%s(" + strings.Join(args, ", ") + ")\n"
		if r.sig.result != "" {
			call = "return " + call
		}
		fmt.Fprintf(&b, "// %s %s\n//\n//go:noinline\n", r.name, strings.ReplaceAll(r.doc, "\n", "\n// "))
		fmt.Fprintf(&b, "func %s(k cpu.Kernel, %s) %s {\nswitch k {\n", r.name, params, r.sig.result)
		for _, v := range r.variants(kernels) {
			var ids []string
			for _, k := range v.kernels {
				ids = append(ids, "cpu."+k.id)
			}
			fmt.Fprintf(&b, "case %s:\n"+call, strings.Join(ids, ", "), v.symbol)
		}
		fmt.Fprintf(&b, "default:\npanic(%s)\n}\n}\n\n", noRoutine)
		for _, v := range r.variants(kernels) {
			fmt.Fprintf(&b, "//go:noescape\nfunc %s%s\n\n", v.symbol, r.sig)
		}
	}
	return format.Source(b.Bytes())
}
