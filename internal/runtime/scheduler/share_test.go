package scheduler

import (
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt/internal/runtime/kv"
)

// computed returns how many tokens the jobs of a race take through the model.
func (r *rig) computed(plans ...plan) int {
	before := r.Stats().Tokens
	r.race(plans...)
	return int(r.Stats().Tokens-before) - 1 // the gate's
}

func TestJobsThatArriveTogetherReadTheirPromptOnce(t *testing.T) {
	for _, length := range []int{5, 20, 200} {
		plans := slices.Repeat([]plan{{prompt: repeat(1, length), outputs: 1}}, 6)
		if got, want := demoRig(t, plenty).computed(plans...), length+5; got != want {
			t.Errorf("six prompts of %d took %d tokens, want %d", length, got, want)
		}
	}
	plans := slices.Repeat([]plan{{prompt: repeat(1, 200), outputs: 1}}, 6)
	if got, want := newRig(t, load(recurrent(t)), plenty, Options{}).computed(plans...), 200+5*turnMargin; got != want {
		t.Errorf("a recurrent model took %d tokens, want %d", got, want)
	}
}

func TestJobsThatArriveTogetherShareTheirStart(t *testing.T) {
	skipIfShort(t)
	var plans []plan
	for id := range 4 {
		plans = append(plans, plan{prompt: append(repeat(1, 150), repeat(2+id, 30)...), outputs: 1})
	}
	if got, want := demoRig(t, plenty).computed(plans...), 150+4*30; got != want {
		t.Errorf("%d tokens, want %d", got, want)
	}
	// Without a mark, it takes a second prompt to show where the snapshot belongs.
	if got, want := newRig(t, load(recurrent(t)), plenty, Options{}).computed(plans...), 2*150+4*30; got != want {
		t.Errorf("a recurrent model took %d tokens, want %d", got, want)
	}
}

func TestAFollowerOutlivesItsLeader(t *testing.T) {
	r := demoRig(t, plenty)
	var leader, follower *runner
	r.together(func() {
		r.start(plan{prompt: []int{2}, outputs: 1, each: func(int) { leader.Cancel() }})
		leader = r.start(plan{prompt: repeat(1, 250), outputs: 1})
		follower = r.start(plan{prompt: repeat(1, 250), outputs: 1})
	})
	<-follower.Done()
	if len(follower.passes) != 1 || follower.Reused() != 127 {
		t.Errorf("the follower had passes %v, and reused %d tokens", follower.passes, follower.Reused())
	}
}

func TestManyUsersOfARecurrentModelEachResume(t *testing.T) {
	skipIfShort(t)
	r := newRig(t, load(recurrent(t)), plenty, Options{NoDrafts: true})
	for _, turn := range []struct{ length, reused int }{{20, 0}, {30, 20}} {
		for user := range 20 {
			if got := r.race(plan{prompt: repeat(1+user, turn.length), outputs: 1})[0].Reused(); got != turn.reused {
				t.Errorf("user %d reused %d tokens, want %d", user, got, turn.reused)
			}
		}
	}
}

// Each turn leaves two snapshots, so twelve leave more than the cache has room for.
func TestAMarkLastsThroughALongConversation(t *testing.T) {
	m := load(recurrent(t))
	layout := m.CacheLayout(kv.F32)
	stateBytes := layout.Bytes(0)
	pageBytes := layout.Bytes(1) - stateBytes
	r := newRig(t, m, 5+int(10*stateBytes/pageBytes), Options{NoDrafts: true})
	conversation, marks := repeat(1, 50), []int{20, 21, 40}
	for turn := range 12 {
		conversation = append(slices.Clone(conversation), repeat(2+turn, 15)...)
		r.race(plan{prompt: conversation, outputs: 1, marks: marks})
	}
	for _, mark := range marks {
		rewritten := slices.Concat(conversation[:mark], []int{99})
		if got := r.race(plan{prompt: rewritten, outputs: 1})[0].Reused(); got != mark {
			t.Errorf("a prompt that parts at %d reused %d tokens", mark, got)
		}
	}
}
