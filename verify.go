package tritfmt

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"github.com/tritfmt/tritfmt/internal/cpu"
	"github.com/tritfmt/tritfmt/internal/fnv"
	"github.com/tritfmt/tritfmt/internal/mmap"
	"github.com/tritfmt/tritfmt/internal/progress"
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
	// Each block of the hash needs the one before, so the planes are checked beside it.
	hashCtx, stopHash := context.WithCancel(ctx)
	defer stopHash()
	var report Report
	planesDone := make(chan error, 1)
	go func() {
		err := mmap.Guard(func() error { return f.verifyPlanes(ctx, &report) })
		if err != nil {
			stopHash()
		}
		planesDone <- err
	}()
	var hash HashKind
	hashErr := mmap.Guard(func() (err error) {
		hash, err = f.verifyHash(hashCtx)
		return err
	})
	if err := <-planesDone; err != nil {
		return Report{}, f.named(err)
	}
	if hashErr != nil {
		return Report{}, f.named(hashErr)
	}
	report.Tensors, report.Hash = len(f.header.records), hash
	return report, nil
}

func (f *File) verifyPlanes(ctx context.Context, report *Report) error {
	for i := range f.header.records {
		r := &f.header.records[i]
		if r.dtype != Trit {
			continue
		}
		m := f.matrix(r)
		weights := int64(m.rows) * int64(m.cols)
		zeros, beat := weights, uint64(0)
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

func (f *File) verifyHash(ctx context.Context) (HashKind, error) {
	stored, payload := f.header.hash, f.payload()
	if stored == 0 {
		// Nothing else would notice a mapping that has lost its end.
		runtime.KeepAlive(f.data[len(f.data)-1])
		return HashAbsent, nil
	}
	tell := progress.From(ctx)
	reference, err := hashPayload(ctx, payload, referenceMultiplier, tell)
	if err != nil || reference == stored {
		return HashReference, err
	}
	// Few files store the other kind, so only they, and damaged ones, pay for a second pass.
	standard, err := hashPayload(ctx, payload, standardMultiplier, func(_, total int64) { tell(total, total) })
	if err != nil || standard == stored {
		return HashStandard, err
	}
	return "", fmt.Errorf("%w: the header says 0x%016x, the payload gives 0x%016x", ErrHashMismatch, stored, reference)
}

// The format's first writer has one zero more in its multiplier than FNV does.
const referenceMultiplier, standardMultiplier = 1<<44 + 0x1b3, 1<<40 + 0x1b3

func hashPayload(ctx context.Context, payload []byte, multiplier uint64, tell func(done, total int64)) (uint64, error) {
	hash, done := fnv.New(cpu.Best(), multiplier), int64(0)
	for chunk := range slices.Chunk(payload, verifyStep) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		hash.Add(chunk)
		done += int64(len(chunk))
		tell(done, int64(len(payload)))
	}
	return hash.Sum(), nil
}
