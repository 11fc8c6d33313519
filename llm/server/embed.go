package server

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"strconv"
	"sync"
)

// embedTogether is how many of a request's texts share forward passes.
const embedTogether = 16

func readEmbedding(f fields, width int) (inputs []input, asBase64 bool, err error) {
	ignoreLabels(f)
	f.only("dimensions", strconv.Itoa(width))
	encoding := "float"
	f.take("encoding_format", &encoding)
	if encoding != "float" && encoding != "base64" {
		f.fail("encoding_format", "%.80q is not float or base64", encoding)
	}
	inputs = takeInputs(f, "input")
	for _, in := range inputs {
		if in.text == "" && in.ids == nil {
			f.fail("input", "an empty string has no embedding")
		}
	}
	return inputs, encoding == "base64", f.finish()
}

func (s *Server) embed(x *exchange, f fields) error {
	inputs, asBase64, err := readEmbedding(f, s.model.Info().Width)
	if err != nil {
		return err
	}
	if err := s.encode(inputs); err != nil {
		return inField("input", err)
	}
	var data []object
	for group := range slices.Chunk(inputs, embedTogether) {
		vectors, err := s.embedAll(x.r.Context(), group)
		if err != nil {
			return err
		}
		for i, vector := range vectors {
			x.usage.prompt += len(group[i].ids)
			data = append(data, object{"object": "embedding", "index": len(data), "embedding": encodeVector(vector, asBase64)})
		}
	}
	return x.reply(object{
		"object": "list",
		"model":  s.options.Name,
		"data":   data,
		"usage":  object{"prompt_tokens": x.usage.prompt, "total_tokens": x.usage.prompt},
	})
}

func (s *Server) embedAll(ctx context.Context, inputs []input) ([][]float32, error) {
	vectors := make([][]float32, len(inputs))
	errs := make([]error, len(inputs))
	var running sync.WaitGroup
	for i, in := range inputs {
		running.Add(1)
		go func() {
			defer running.Done()
			vectors[i], errs[i] = s.model.EmbedIDs(ctx, in.ids)
		}()
	}
	running.Wait()
	return vectors, cmp.Or(errs...)
}

func encodeVector(vector []float32, asBase64 bool) any {
	if !asBase64 {
		return vector
	}
	raw, _ := binary.Append(nil, binary.LittleEndian, vector) // floats have a fixed size, so it cannot fail
	return raw                                                // which JSON writes in base64
}
