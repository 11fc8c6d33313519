package hdl_test

import (
	"context"
	"slices"
	"testing"

	"github.com/tritfmt/tritfmt"
	"github.com/tritfmt/tritfmt/hdl"
	"github.com/tritfmt/tritfmt/internal/demo"
	"github.com/tritfmt/tritfmt/internal/runtime/kv"
	"github.com/tritfmt/tritfmt/internal/runtime/model"
	"github.com/tritfmt/tritfmt/internal/testkit"
	"github.com/tritfmt/tritfmt/llm"
)

// A decoder takes tokens, and returns the logits that follow them.
type decoder func(ids []int) []float32

// newDecoder computes the projections on the accelerator, or on the CPU if that is nil.
func newDecoder(t *testing.T, m *model.Model, accelerator model.Multiplier) decoder {
	runner := testkit.Must(model.NewRunner(m, model.RunnerOptions{Accelerator: accelerator}))
	t.Cleanup(runner.Close)
	sequence := kv.New(m.CacheLayout(kv.F32), 1<<30, m.Context).Open(nil, 0, 0)
	return func(ids []int) []float32 {
		if !sequence.Reserve(sequence.Len() + len(ids)) {
			t.Fatal("no room in the cache")
		}
		outputs := testkit.Must(runner.Forward(t.Context(), []model.Span{{Sequence: sequence, Tokens: ids, Outputs: 1}}))
		sequence.Commit(ids, len(ids))
		return runner.Logits(outputs)
	}
}

// A watchedDriver shows each matrix to a function before it multiplies.
type watchedDriver struct {
	driver model.Multiplier
	before func(w *tritfmt.Matrix, vectors int)
}

func (d watchedDriver) Mul(ctx context.Context, x []int8, out ...tritfmt.Product) error {
	for _, p := range out {
		d.before(p.W, len(x)/p.W.Cols())
	}
	return d.driver.Mul(ctx, x, out...)
}

func TestGenerationOnTheModel(t *testing.T) { testGeneration(t, newModel, demo.Model, 4) }

// testGeneration puts a file with a bundled tokenizer into the device's memory as
// it is, and generates from it on the device and on the CPU.
func testGeneration(t *testing.T, newDevice maker, image []byte, tokens int) {
	const fileAddress = 64 << 10 // what lies below is the driver's
	f := testkit.Must(tritfmt.Parse(image))
	device := newDevice(t, fileAddress+uint64(len(image)))
	testkit.Check(t, device.WriteMemory(image, fileAddress))
	driver := testkit.Must(hdl.NewDriver(device, 0, fileAddress))

	offsets, fileBeats := map[*byte]int64{}, 0
	for _, tensor := range f.Tensors() {
		if tensor.Type == tritfmt.Trit {
			offsets[&image[tensor.Offset]] = tensor.Offset
			fileBeats += int(tensor.Size / 16)
		}
	}
	var beats int
	m := testkit.Must(model.Load(f, model.Options{}))
	onCPU := newDecoder(t, m, nil)
	onDevice := newDecoder(t, m, watchedDriver{driver, func(w *tritfmt.Matrix, vectors int) {
		driver.Attach(w, fileAddress+uint64(offsets[&w.Bytes()[0]]))
		beats += vectors * len(w.Bytes()) / 16
	}})

	text := testkit.Must(llm.New(f, nil, llm.Options{}))
	defer func() { testkit.Check(t, text.Close()) }()
	ids := testkit.Must(text.Encode("Once upon a time"))
	var cycles int64
	for step, fed := 0, 0; step < tokens; step++ {
		beats, cycles = 0, driver.Cycles()
		logits := onDevice(ids[fed:])
		if !testkit.SameBits(logits, onCPU(ids[fed:])) {
			t.Fatalf("the logits after %d tokens differ from the CPU's", len(ids))
		}
		if step > 0 && beats != fileBeats {
			t.Fatalf("a token took %d beats to the device, but the file has %d", beats, fileBeats)
		}
		fed, ids = len(ids), append(ids, slices.Index(logits, slices.Max(logits)))
	}
	t.Logf("%d cycles for a token's %d beats: %q", driver.Cycles()-cycles, fileBeats, text.Decode(ids))
}
