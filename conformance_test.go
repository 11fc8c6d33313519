package tritfmt

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/testkit"
)

type conformanceCase struct {
	File, Expect, Tensor string
	Hash                 HashKind
	Check, Row           int
	Beat, Column         int
	Says                 []string
	Products             []struct {
		Tensor string
		X      []int8
		Y      []int32
	}
}

func conformanceCases(t testing.TB) (cases []conformanceCase) {
	check(t, json.Unmarshal(conformanceFile("cases.json"), &cases))
	return cases
}

// checkWords shows that a file failed the check that it was made to fail, and no earlier one.
var checkWords = map[string]string{
	"05-count-lies": "truncated .trit file", "05-count-too-large": "over the limit",
	"06-config-too-long": "16 MiB", "06-config-not-utf8": "config is not valid UTF-8",
	"07-name-empty": "name of 0 bytes", "07-name-too-long": "name of 1025 bytes",
	"07-name-not-utf8": "not valid UTF-8", "07-name-twice": "duplicate tensor name",
	"08-dtype": "unknown dtype", "08-ndim0": "ndim is 0", "08-ndim5": "ndim is 5",
	"08-reserved0": "reserved", "08-reserved1": "reserved", "08-flags": "tensor flags",
	"09-bytes-wrap": "overflows", "10-nan": "scale", "10-inf": "scale", "10-zero": "scale", "10-negative": "scale",
	"11-offset": "multiple of 64", "12-past-end": "past the end", "12-extent-wraps": "past the end",
	"13-overlap": "overlap", "14-ternary-1d": "2-D", "15-ternary-length": "byte_len",
	"15-ternary-no-columns": "at least one column", "16-dense-length": "byte_len",
}

func TestConformance(t *testing.T) {
	for _, c := range conformanceCases(t) {
		t.Run(c.File, func(t *testing.T) {
			path := conformancePath(c.File)
			switch c.Expect {
			case "ok":
				checkValid(t, c, openFile(t, path))
				checkValid(t, c, must(Parse(append([]byte{0}, conformanceFile(c.File)...)[1:])))
			case "open fails":
				_, err := Open(path)
				stem := c.File[len("invalid/") : len(c.File)-len(".trit")]
				wantError(t, err, append(c.Says, path, checkWords[stem])...)
				if !errors.Is(err, ErrFormat) || errors.Is(err, ErrVersion0) != (c.Check == 2) {
					t.Errorf("%v matches the wrong errors", err)
				}
			case "verify fails":
				openFile(t, path)
				_, err := OpenVerified(path)
				wantError(t, err, append(c.Says, path)...)
				checkVerifyError(t, c, err)
			default:
				t.Fatalf("unknown outcome %q", c.Expect)
			}
		})
	}
}

func checkValid(t *testing.T, c conformanceCase, f *File) {
	report, err := f.Verify(context.Background())
	if check(t, err); report.Hash != c.Hash {
		t.Errorf("hash is %s, want %s", report.Hash, c.Hash)
	}
	if len(c.Products) == 0 {
		return
	}
	testkit.EachKernel(t, func(t *testing.T, k cpu.Kernel) {
		for _, p := range c.Products {
			y := make([]int32, len(p.Y))
			if must(f.Matrix(p.Tensor)).matVec(k, y, p.X); !slices.Equal(y, p.Y) {
				t.Errorf("%s gives %d, want %d", p.Tensor, y, p.Y)
			}
		}
	})
}

func checkVerifyError(t *testing.T, c conformanceCase, err error) {
	if errors.Is(err, ErrHashMismatch) != (c.Check == 19) {
		t.Fatalf("%v is not check %d", err, c.Check)
	}
	if c.Check == 19 {
		return
	}
	m := must(openFile(t, conformancePath(c.File)).Matrix(c.Tensor))
	for _, err := range []error{err, m.Verify(), m.Row(make([]int8, m.Cols()), c.Row)} {
		var got *PlaneError
		if !errors.As(err, &got) {
			t.Fatalf("%v is not a PlaneError", err)
		}
		want := PlaneError{Tensor: c.Tensor, Row: c.Row, Beat: c.Beat, Column: c.Column}
		if c.Check == 18 { // the cases do not say which padding bit
			want.Padding, want.Beat, want.Column = true, m.Cols()/64, max(got.Column, m.Cols())
		}
		if *got != want {
			t.Errorf("got %+v, want %+v", *got, want)
		}
	}
}
