package disk

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/sys/sysmem"
)

// A Load reads a match for a sequence, on a goroutine of its own.
type Load struct {
	store  *Store
	ctx    context.Context
	cancel context.CancelFunc
	result atomic.Pointer[kv.Prefix]

	match Match // it loses the entries that cannot be read
	had   int   // the sequence's length at the start
}

// Load starts to read a match that is longer than a sequence, straight into the room that the sequence
// has reserved. That must stay out of forward passes until there is a result, at which done is called.
func (s *Store) Load(m Match, sequence *kv.Sequence, done func()) *Load {
	m.panes = slices.Clone(m.panes)
	m.states = slices.Clone(m.states)
	l := &Load{store: s, match: m, had: sequence.Len()}
	l.ctx, l.cancel = context.WithCancel(s.ctx)
	blanks := sequence.LendBlanks(m.Length())
	s.working.Add(1)
	go func() {
		defer s.working.Done()
		defer l.cancel()
		prefix := l.run(blanks.Parts)
		blanks.Return()
		l.result.Store(&prefix)
		done()
	}()
	return l
}

// Result returns the longest prefix that could be read, once the load is done.
// Its length is 0 if it would add nothing to the sequence.
func (l *Load) Result() (prefix kv.Prefix, done bool) {
	if result := l.result.Load(); result != nil {
		return *result, true
	}
	return kv.Prefix{}, false
}

// Cancel gives the load up, without waiting.
func (l *Load) Cancel() { l.cancel() }

func (l *Load) firstPage() int { return l.had / kv.PageTokens }

// run settles for a shorter prefix each time that an entry fails.
func (l *Load) run(blanks []kv.Part) kv.Prefix {
	pages := l.readPages(blanks)
	for l.match.Length() > l.had && l.ctx.Err() == nil {
		prefix := kv.Prefix{Length: l.match.Length()}
		lastPage := (prefix.Length - 1) / kv.PageTokens
		prefix.Pages = pages[:lastPage+1-l.firstPage()]
		if l.readPanes(&prefix) && l.readState(&prefix) {
			return prefix
		}
	}
	return kv.Prefix{}
}

func (l *Load) readPages(blanks []kv.Part) (pages [][]byte) {
	for i, blank := range blanks {
		depth := l.firstPage() + i
		data := blank.Data
		if data == nil {
			data = sysmem.Large[byte](l.match.layout.PartBytes(kv.Page))
		}
		if !l.read(l.match.pages[depth], data) {
			l.match.pages = l.match.pages[:depth]
			break
		}
		pages = append(pages, data)
	}
	return pages
}

func (l *Load) readPanes(prefix *kv.Prefix) bool {
	first, end := l.match.layout.Panes(prefix.Length)
	for depth := max(first, l.firstPage()); depth < end; depth++ {
		data := sysmem.Large[byte](l.match.layout.PartBytes(kv.Pane))
		if !l.read(l.match.panes[depth], data) {
			l.match.panes[depth] = hit{}
			return false
		}
		prefix.Panes = append(prefix.Panes, data)
	}
	return true
}

func (l *Load) readState(prefix *kv.Prefix) bool {
	at := slices.IndexFunc(l.match.states, func(state hit) bool { return state.end == prefix.Length })
	if at < 0 {
		return true // the model is not recurrent
	}
	state, data := l.match.layout.NewState()
	if !l.read(l.match.states[at], data) {
		l.match.states = slices.Delete(l.match.states, at, at+1)
		return false
	}
	prefix.State = state
	return true
}

func (l *Load) read(h hit, dst []byte) bool {
	l.store.reading.Lock()
	defer l.store.reading.Unlock()
	return l.ctx.Err() == nil && l.store.read(h.name, dst)
}
