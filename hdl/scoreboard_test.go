package hdl_test

import (
	"errors"
	"fmt"
	"math"

	"github.com/tritfmt/tritfmt/hdl"
)

// A scoreboard judges a trace by the protocol and by plain arithmetic. It shares
// no code with the model and knows nothing of the pipeline.
type scoreboard struct {
	maxBeats int

	x        []int8
	inMatrix bool
	row      []beat
	owed     []hdl.Outputs // the YData and YLast still to come
	errFrom  int           // the first cycle in which err must be high
}

const never = math.MaxInt

// audit checks everything that the player has recorded.
func (d *player) audit() {
	d.t.Helper()
	fresh := scoreboard{maxBeats: d.maxBeats(), errFrom: never}
	s := fresh
	for now, c := range d.trace {
		if err := s.observe(now, c); err != nil {
			d.t.Fatalf("cycle %d: %v: %+v", now, err, c)
		}
		if c.in.Reset {
			s = fresh
		}
	}
	if len(s.owed) > 0 {
		d.t.Fatalf("%d sums never came", len(s.owed))
	}
}

func (s *scoreboard) observe(now int, c cycle) error {
	switch {
	case c.out.Err != (now >= s.errFrom):
		return errors.New("err is wrong")
	case c.out.XReady && s.inMatrix, c.out.WReady && !s.inMatrix:
		return errors.New("a stream is ready out of turn")
	case c.out.YValid && len(s.owed) == 0:
		return errors.New("a sum without a row")
	case c.out.YValid && (c.out.YData != s.owed[0].YData || c.out.YLast != s.owed[0].YLast):
		return fmt.Errorf("want sum %d with tlast %t", s.owed[0].YData, s.owed[0].YLast)
	}
	if c.gaveSum() {
		s.owed = s.owed[1:]
	}
	if c.tookWord() && !s.takeWord(c.in) {
		s.errFrom = min(s.errFrom, now+2)
	}
	if c.tookBeat() && !s.takeBeat(c.in) {
		s.errFrom = min(s.errFrom, now+4)
	}
	return nil
}

func (s *scoreboard) takeWord(in hdl.Inputs) (legal bool) {
	for shift := 0; shift < 64; shift += 8 {
		s.x = append(s.x, int8(in.XData>>shift))
	}
	s.inMatrix = in.XLast
	return len(s.x) <= 64*s.maxBeats && (!in.XLast || len(s.x)%64 == 0)
}

func (s *scoreboard) takeBeat(in hdl.Inputs) (legal bool) {
	s.row = append(s.row, beat{in.WPos, in.WNeg})
	whole := len(s.row) == min((len(s.x)+63)/64, s.maxBeats)
	if whole || in.WLast {
		var sum int32
		for col, x := range s.x[:min(len(s.x), 64*len(s.row))] {
			b, lane := s.row[col/64], col%64
			sum += (int32(b.pos>>lane&1) - int32(b.neg>>lane&1)) * int32(x)
		}
		s.owed, s.row = append(s.owed, hdl.Outputs{YData: sum, YLast: in.WLast}), nil
	}
	if in.WLast {
		s.x, s.inMatrix = nil, false
	}
	return in.WPos&in.WNeg == 0 && (whole || !in.WLast)
}
