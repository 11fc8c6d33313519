package model

import "time"

// A Profile splits the time of forward passes by the kind of work. Attention includes DeltaNet.
type Profile struct {
	Projections, Attention, Head, Other time.Duration
}

func (p *Profile) total() time.Duration { return p.Projections + p.Attention + p.Head + p.Other }

// chargeRest gives Other the time since start that no account has been charged for, given their total then.
func (p *Profile) chargeRest(start time.Time, totalAtStart time.Duration) {
	p.Other += time.Since(start) - (p.total() - totalAtStart)
}

// charge adds the time since start to one of a profile's accounts.
func charge(account *time.Duration, start time.Time) { *account += time.Since(start) }
