package disk

import (
	"os"
	"slices"
	"time"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/sys/atomicfile"
	"github.com/tritfmt/tritfmt/internal/sys/regular"
)

// A store is busy with this many saves or bytes. What they hold may be memory that the cache has evicted.
const (
	maxPendingSaves = 256
	maxPendingBytes = 256 << 20
)

// A save is a text that waits for the writer.
type save struct {
	tokens  []int
	variant int
	loan    kv.Loan
	done    func()
}

func (v save) bytes() (total int64) {
	for _, part := range v.loan.Parts {
		total += int64(len(part.Data))
	}
	return total
}

// Busy reports whether a Save should be put off.
func (s *Store) Busy() bool {
	return len(s.saves) == maxPendingSaves || s.pendingBytes.Load() >= maxPendingBytes
}

// Save has another goroutine write a text's parts, return the loan and call done.
// It counts as a use of those that the folder has already. It does not wait unless the store is Busy.
func (s *Store) Save(tokens []int, variant int, loan kv.Loan, done func()) {
	v := save{tokens: tokens, variant: variant, loan: loan, done: done}
	s.pendingBytes.Add(v.bytes())
	s.saves <- v
}

func (s *Store) runWriter() {
	defer s.working.Done()
	atomicfile.RemoveAbandoned(s.options.Folder)
	s.trim(nil, 0, 0) // the limit may be lower than it was
	for v := range s.saves {
		if s.options.Check() == nil { // calls report the error
			s.warn(s.write(s.entriesOf(v)))
		}
		v.loan.Return()
		s.pendingBytes.Add(-v.bytes())
		v.done()
	}
}

// An entry is a part with what its file needs.
type entry struct {
	name   name
	tokens []int
	data   []byte
	used   time.Time
}

func (e entry) bytes() int64 { return entryBytes(int64(len(e.data))) }

// entriesOf returns as many of a text's first parts as are within the folder's limits. Each counts as used
// a moment before the one that it follows, so that a text is removed from its end and the rest stays of use.
func (s *Store) entriesOf(v save) (entries []entry) {
	parents := []key{s.root(v.variant)}
	for page := range slices.Chunk(v.tokens, kv.PageTokens) {
		parents = append(parents, parents[len(parents)-1].child(page))
	}
	used := time.Now()
	room := s.options.MaxBytes
	for _, part := range v.loan.Parts {
		depth := (part.End - 1) / kv.PageTokens
		tokens := slices.Clone(v.tokens[depth*kv.PageTokens : part.End])
		e := entry{name: nameOf(parents[depth], tokens, part.Kind), tokens: tokens, data: part.Data, used: used}
		room -= e.bytes()
		if room < 0 || len(entries) == maxEntries {
			break
		}
		entries = append(entries, e)
		used = used.Add(-time.Microsecond)
	}
	return entries
}

func (s *Store) write(entries []entry) error {
	own := map[name]bool{}
	var missing []entry
	var missingBytes int64
	for _, e := range entries {
		if !own[e.name] && !s.refresh(e) {
			missing = append(missing, e)
			missingBytes += e.bytes()
		}
		own[e.name] = true
	}
	if len(missing) == 0 {
		return nil
	}
	if err := s.makeFolder(); err != nil { // again, since it may be deleted at any time
		return err
	}
	s.trim(own, len(missing), missingBytes)
	defer s.trim(own, 0, 0) // other processes may have taken the same room
	for _, e := range missing {
		if err := s.create(e); err != nil {
			return err
		}
	}
	return nil
}

// refresh reports whether the folder needs no new file for an entry, and records the use of the one that is there.
func (s *Store) refresh(e entry) bool {
	path := s.path(e.name)
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	if regular.Check(info.Mode()) != nil {
		return true // it is not ours to replace
	}
	// A load stops at the first damaged page, so this is where those after it are found.
	sound := s.recall(e.name).sound || s.read(e.name, nil)
	return sound && os.Chtimes(path, e.used, e.used) == nil
}

func (s *Store) create(e entry) error {
	path := s.path(e.name)
	file, err := atomicfile.CreatePrivate(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := writeEntry(file, e.name, e.tokens, e.data); err != nil {
		return err
	}
	if err := file.CommitUnsynced(); err != nil {
		return err
	}
	s.remember(e.name, knowledge{tokens: e.tokens, sound: true})
	_ = os.Chtimes(path, e.used, e.used) // another process may have removed it already
	return nil
}
