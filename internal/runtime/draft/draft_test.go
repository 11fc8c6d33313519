package draft

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tritfmt/tritfmt/internal/kernel/cpu"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/sample"
)

// A world decodes known texts on a clock of its own, on which a forward pass of one token takes 1.
type world struct {
	*Drafter
	rng      *rand.Rand
	clock    float64
	perToken float64 // what each further token adds to a forward pass
	text     []int
	busy     bool // one forward pass in ten is slowed by other programs, whose time does not count

	guessed, kept int
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func newWorld(perToken float64) *world {
	w := &world{rng: rand.New(rand.NewPCG(1, 2)), perToken: perToken}
	w.Drafter = New(func() time.Time { return time.Time{}.Add(seconds(w.clock)) })
	return w
}

func (w *world) random(n, vocab int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = w.rng.IntN(vocab)
	}
	return ids
}

func (w *world) fresh(n int) []int { return w.random(n, 1<<30) }

// decode returns the speed at which a text comes after its prompt.
func (w *world) decode(tokens []int, prompt int) float64 {
	w.text = tokens
	start := w.clock
	text := &Text{Sampler: sample.New(sample.Settings{Temperature: 1}, cpu.Generic, nil), Sequence: new(kv.Sequence)}
	f := w.Follow(text)
	defer f.Close(text)
	for at := prompt; at < len(tokens); at++ {
		text.Tokens = tokens[:at]
		text.Left = len(tokens) - at
		draft := f.Draft(context.Background(), text, Batch{Sequences: 1, Tokens: 1, Limit: text.Left - 1})
		elapsed := 1 + w.perToken*float64(len(draft))
		w.clock += elapsed
		if w.busy && w.rng.IntN(10) == 0 {
			elapsed *= 1.3 + 3*w.rng.Float64()
		}
		w.Record(1+len(draft), len(draft), seconds(elapsed))

		right := commonPrefix(draft, tokens[at:])
		w.guessed += len(draft)
		w.kept += right
		at += right
		for range 1 + right {
			text.Sampler.Choose([]float32{0})
		}
	}
	return float64(len(tokens)-prompt) / (w.clock - start)
}

// An oracle is a source that is right by chance, and takes time.
type oracle struct {
	*world
	chance    float64
	knowsWhen bool // its grade says whether it is right
	shallow   bool // it is always wrong about a deep choice
	guessTime float64
	coldTime  float64 // what its first guesses take on top
	readTime  float64
	hasRead   int
	guesses   int
}

func (w *world) with(o oracle) *oracle {
	o.world = w
	w.add(func() source { return &o })
	return &o
}

func (o *oracle) guess(_ context.Context, text *Text, draft []int) (guess, bool) {
	o.clock += o.guessTime
	o.guesses++
	if o.guesses <= 2 {
		o.clock += o.coldTime
	}
	o.hasRead = len(text.Tokens)
	g := guess{token: o.text[len(text.Tokens)+len(draft)], grade: grades / 2}
	if o.rng.Float64() >= o.chance || o.shallow && text.Sampler.Depth(len(draft)) >= 0.75 {
		g.token = -1
		if o.knowsWhen {
			g.grade = 0
		}
	}
	return g, true
}

func (o *oracle) close(*Text) {}

func (o *oracle) unread(text *Text) int {
	if n := len(text.Tokens) - o.hasRead; n > maxPending {
		return n
	}
	return 0
}

func (o *oracle) read(_ context.Context, text *Text) int {
	n := min(128, o.unread(text))
	o.hasRead += n
	o.clock += float64(n) * o.readTime
	return n
}

func TestRepeatsAreDraftedOnlyWhereTheyPay(t *testing.T) {
	w := newWorld(0.3)
	quoted := slices.Repeat(w.fresh(500), 2)
	if w.decode(quoted, 500); w.kept < 400 || w.guessed != w.kept {
		t.Errorf("quoting: %d of %d guesses are right", w.kept, w.guessed)
	}
	w = newWorld(0.3)
	if w.decode(slices.Repeat([]int{1, 2, 3}, 100), 6); w.kept < 200 || w.guessed != w.kept {
		t.Errorf("a loop: %d of %d guesses are right", w.kept, w.guessed)
	}
	if speed := newWorld(1.2).decode(quoted, 500); speed < 0.93 {
		t.Errorf("the speed is %v where a guess costs more than a forward pass", speed)
	}
	// Every few tokens have occurred before, and say nothing of the next.
	w = newWorld(0.3)
	if speed := w.decode(w.random(3000, 6), 500); speed < 0.97 {
		t.Errorf("the speed is %v on noise", speed)
	}
}

func TestTheSpeedIsNearTheBestForTheSource(t *testing.T) {
	const perToken = 0.2
	for _, o := range []oracle{{chance: 0.8, guessTime: 0.2}, {chance: 0.95, guessTime: 0.05}, {chance: 0.6, guessTime: 0.1}, {guessTime: 0.25}, {chance: 1, guessTime: 1}} {
		var best, tokens float64
		for n := range MaxTokens + 1 {
			tokens += math.Pow(o.chance, float64(n))
			best = max(best, tokens/(1+float64(n)*(perToken+o.guessTime)))
		}
		w := newWorld(perToken)
		w.busy = true
		w.with(o)
		if speed := w.decode(w.fresh(3000), 1); speed < 0.95*best {
			t.Errorf("%v right at a cost of %v: the speed is %.3f, and %.3f with the best fixed length", o.chance, o.guessTime, speed, best)
		}
	}
}

func TestGuessesOfAPoorGradeAreNotChecked(t *testing.T) {
	w := newWorld(0.2)
	w.with(oracle{chance: 0.7, knowsWhen: true, guessTime: 0.1})
	if w.decode(w.fresh(2000), 1); w.kept < 1000 || w.guessed > w.kept+50 {
		t.Errorf("%d of %d guesses were kept", w.kept, w.guessed)
	}
}

func TestADraftStopsBeforeAChoiceThatIsHardToForesee(t *testing.T) {
	speed := func(o oracle) float64 {
		w := newWorld(0.1)
		w.with(o)
		return w.decode(w.fresh(3000), 1)
	}
	told, blind := speed(oracle{chance: 1, shallow: true, guessTime: 0.1}), speed(oracle{chance: 0.75, guessTime: 0.1})
	if told < 1.15*blind {
		t.Errorf("the speed is %v if the random numbers tell which guesses fail, and %v if nothing does", told, blind)
	}
}

func TestTheBetterSourceIsChosen(t *testing.T) {
	w := newWorld(0.2)
	poor := w.with(oracle{chance: 0.3, guessTime: 0.05})
	good := w.with(oracle{chance: 0.9, guessTime: 0.15})
	if w.decode(w.fresh(2000), 1); poor.guesses > good.guesses/5 {
		t.Errorf("the poor source guessed %d times, and the good one %d", poor.guesses, good.guesses)
	}
	good.guesses = 0
	if w.decode(slices.Repeat(w.fresh(500), 2), 500); good.guesses > 50 {
		t.Errorf("a source guessed %d times where repeats were right for nothing", good.guesses)
	}
}

func TestASlowStartIsNotHeldAgainstASource(t *testing.T) {
	w := newWorld(0.2)
	w.with(oracle{chance: 0.95, guessTime: 0.2, coldTime: 5})
	if speed := w.decode(w.fresh(200), 1); speed < 1.4 {
		t.Errorf("the speed is %v", speed)
	}
}

func TestASourceGetsAnotherTrial(t *testing.T) {
	w := newWorld(0.2)
	o := w.with(oracle{guessTime: 0.2})
	w.decode(w.fresh(500), 1)
	o.chance = 0.95
	o.hasRead = 0
	if speed := w.decode(w.fresh(1000), 1); speed < 1.4 {
		t.Errorf("the speed is %v once the source has become good", speed)
	}
}

func TestALongPromptIsReadOnlyOnceThatPays(t *testing.T) {
	w := newWorld(0.2)
	o := w.with(oracle{chance: 0.9, guessTime: 0.1, readTime: 0.05})
	const prompt, answer = 10_000, 200
	text := w.fresh(prompt + 20*answer)
	if speed := w.decode(text[:prompt+answer], prompt); speed < 0.9 {
		t.Errorf("one answer has a speed of %v", speed)
	}
	var speed float64
	for end := prompt + 2*answer; end <= len(text); end += answer {
		speed = w.decode(text[:end], end-answer)
	}
	if speed < 1.5 || o.hasRead < prompt {
		t.Errorf("the twentieth has a speed of %v, and the source has read %d tokens", speed, o.hasRead)
	}
}

func TestTheMeterLearnsEachSizeAsTheContextGrows(t *testing.T) {
	var m meter
	ratios := map[int]float64{1: 1, 2: 1.1, 3: 1.7, 4: 1.75}
	for i := range 400 {
		tokens := 1 + i%4
		single := 0.01 * (1 + float64(i)/400)
		if i == 2 || i == 397 {
			single *= 50 // the machine was busy
		}
		m.record(tokens, tokens-1, single*ratios[tokens])
	}
	for tokens, want := range ratios {
		if got := m.ratio(tokens); math.Abs(got-want) > 0.05 {
			t.Errorf("%d tokens take %.3f times one, want %v", tokens, got, want)
		}
	}
}
