package hdl_test

import (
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

// newDecoder computes the projections with multiply, or on the CPU if that is nil.
func newDecoder(t *testing.T, m *model.Model, multiply func([]int8, ...tritfmt.Product)) decoder {
	runner := testkit.Must(model.NewRunner(m, model.RunnerOptions{Multiply: multiply}))
	t.Cleanup(runner.Close)
	sequence := kv.New(m.CacheLayout(false), 1<<30, m.Context).Open(nil, 0, 0)
	return func(ids []int) []float32 {
		if !sequence.Reserve(sequence.Len() + len(ids)) {
			t.Fatal("no room in the cache")
		}
		outputs := testkit.Must(runner.Forward(t.Context(), []model.Span{{Sequence: sequence, Tokens: ids, Outputs: 1}}))
		sequence.Commit(ids, len(ids))
		return runner.Logits(outputs)
	}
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
	onCPU, onDevice := newDecoder(t, m, nil), newDecoder(t, m, func(x []int8, out ...tritfmt.Product) {
		for _, p := range out {
			driver.Attach(p.W, fileAddress+uint64(offsets[&p.W.Bytes()[0]]))
			beats += len(x) / p.W.Cols() * len(p.W.Bytes()) / 16
		}
		testkit.Check(t, driver.Mul(t.Context(), x, out...))
	})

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
