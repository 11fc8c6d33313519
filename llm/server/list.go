package server

import (
	"fmt"
	"net/http"
)

// maxHeldBytes is how much of a list is held back, so that a failure can still change the answer's status.
const maxHeldBytes = 4 << 20

// A listReply is an answer that is mostly one list, of choices, embeddings or tokens. A small request can
// ask for gigabytes of those, so a long list goes out while it is made.
type listReply struct {
	x     *exchange
	held  []byte
	items int
}

func (x *exchange) newListReply(key string) *listReply {
	return &listReply{x: x, held: fmt.Appendf(nil, `{%q:[`, key)}
}

func (l *listReply) add(item any) error {
	text, err := marshal(item)
	if err != nil {
		return err
	}
	if l.items > 0 {
		l.held = append(l.held, ',')
	}
	l.items++
	l.held = append(l.held, text...)
	if len(l.held) < maxHeldBytes {
		return nil
	}
	if l.x.status == 0 {
		l.x.start(http.StatusOK, "application/json")
	}
	err = l.x.send(l.held)
	l.held = l.held[:0]
	return err
}

// finish sends what is left, and the answer's other members, of which there must be some.
func (l *listReply) finish(others object) error {
	text, err := marshal(others)
	if err != nil {
		return err
	}
	rest := fmt.Appendf(l.held, "],%s\n", text[1:])
	if l.x.status == 0 {
		return l.x.sendWhole(http.StatusOK, rest)
	}
	return l.x.send(rest)
}
