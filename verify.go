package tritfmt

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"github.com/tritfmt/tritfmt/internal/sys/mmap"
	"github.com/tritfmt/tritfmt/internal/sys/progress"
)

// A HashKind says which hash of the payload a file stores.
type HashKind string

// The hashes that [File.Verify] accepts.
const (
	HashReference HashKind = "reference" // FNV-1a with the format's own multiplier; what Writer stores
	HashStandard  HashKind = "standard"  // FNV-1a as package hash/fnv computes it
	HashAbsent    HashKind = "absent"    // none is stored, so none was checked
)

// A Report describes a file that passed [File.Verify]. It is a plain value
// that borrows nothing; goroutines may share one that none of them changes.
type Report struct {
	Tensors      int      // of every type
	Matrices     int      // ternary tensors
	Plus         int64    // weights that are +1
	Zero         int64    // weights that are 0, not counting padding
	Minus        int64    // weights that are -1
	ZeroMatrices []string // matrices with weights that are all 0: valid, but seldom meant
	Hash         HashKind
}

// ZeroShare returns the fraction of ternary weights that are 0, or 0 if there are none.
func (r Report) ZeroShare() float64 {
	return float64(r.Zero) / float64(max(1, r.Plus+r.Zero+r.Minus))
}

// verifyStep is how many bytes are read between looks at the context.
const verifyStep = 256 << 10

// Verify reads the whole payload and checks both planes of every matrix and
// the stored hash. It returns a [*PlaneError] for the first bad bit, or else
// [ErrHashMismatch], or the context's error if that ends first.
//
// The hash detects damage, not tampering.
func (f *File) Verify(ctx context.Context) (Report, error) {
	if f.closed.Load() {
		return Report{}, f.named(fs.ErrClosed)
	}
	if err := ctx.Err(); err != nil {
		return Report{}, f.named(err)
	}
	var report Report
	if err := f.verify(ctx, &report); err != nil {
		return Report{}, f.named(err)
	}
	report.Tensors = len(f.header.records)
	return report, nil
}

func (f *File) verify(ctx context.Context, report *Report) error {
	checkPlanes := func() error { return f.verifyPlanes(ctx, report) }
	stored := f.header.hash
	tell := progress.From(ctx)
	if stored == 0 {
		report.Hash = HashAbsent
		return mmap.Guard(func() error {
			// Nothing else would notice a mapping that has lost its end.
			runtime.KeepAlive(f.data[len(f.data)-1])
			return checkPlanes()
		})
	}
	reference := newHashCheck(f.payload(), referenceMultiplier, stored)
	matches, err := reference.run(ctx, tell, checkPlanes)
	if matches || err != nil {
		report.Hash = HashReference
		return err
	}
	// Few files store the other kind, so only they, and damaged ones, pay for a second pass.
	standard := newHashCheck(f.payload(), standardMultiplier, stored)
	matches, err = standard.run(ctx, func(_, total int64) { tell(total, total) }, nil)
	if matches || err != nil {
		report.Hash = HashStandard
		return err
	}
	return mmap.Guard(func() error {
		if err := reference.finish(ctx); err != nil {
			return err
		}
		return fmt.Errorf("%w: the header says 0x%016x, the payload gives 0x%016x", ErrHashMismatch, stored, reference.forward.Sum())
	})
}

func (f *File) verifyPlanes(ctx context.Context, report *Report) error {
	for i := range f.header.records {
		r := &f.header.records[i]
		if r.dtype != Trit {
			continue
		}
		m := f.matrix(r)
		weights := int64(m.rows) * int64(m.cols)
		zeros := weights
		beat := uint64(0)
		for beats := range slices.Chunk(m.data, verifyStep) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := checkBeats(m.name, m.cols, beat, beats); err != nil {
				return err
			}
			beat += verifyStep / beatBytes
			plus, minus := countSigns(beats)
			report.Plus += plus
			report.Minus += minus
			zeros -= plus + minus
		}
		report.Matrices++
		report.Zero += zeros
		if weights > 0 && zeros == weights {
			report.ZeroMatrices = append(report.ZeroMatrices, m.name)
		}
	}
	return nil
}
