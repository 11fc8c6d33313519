package checkpoint

import (
	"cmp"
	"slices"
)

// Layout collects the bytes that a file's tensors claim, and checks that the
// claims are sound.
type Layout struct {
	File    File
	Start   int64 // where the tensor data begins
	extents []extent
}

type extent struct {
	name       string
	begin, end int64
}

// Claim records that a tensor occupies size bytes at offset from Start, and
// returns their position in the file.
func (l *Layout) Claim(name string, offset uint64, size int64) (int64, error) {
	room := l.File.Size - l.Start
	if room < 0 || offset > uint64(room) || size > room-int64(offset) {
		return 0, l.File.Errorf("tensor %q runs past the end at byte %d: %w", name, l.File.Size, ErrTruncated)
	}
	begin := l.Start + int64(offset)
	l.extents = append(l.extents, extent{name, begin, begin + size})
	return begin, nil
}

// Check refuses a name that stands twice and tensors that overlap. It returns
// the number of bytes after Start that no tensor claims.
func (l *Layout) Check() (unclaimed int64, err error) {
	slices.SortStableFunc(l.extents, func(a, b extent) int { return cmp.Compare(a.begin, b.begin) })
	unclaimed = l.File.Size - l.Start
	seen := make(map[string]bool, len(l.extents))
	var last extent
	for _, e := range l.extents {
		if seen[e.name] {
			return 0, l.File.Errorf("duplicate tensor name %q", e.name)
		}
		seen[e.name] = true
		if e.begin == e.end {
			continue
		}
		if e.begin < last.end {
			return 0, l.File.Errorf("tensors %q and %q overlap", last.name, e.name)
		}
		unclaimed -= e.end - e.begin
		last = e
	}
	return unclaimed, nil
}
