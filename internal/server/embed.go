package server

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"sync"
)

// embedTogether is how many of a request's texts share passes over the weights.
const embedTogether = 16

func readEmbedding(f fields, width int) (inputs []input, asBase64 bool, err error) {
	ignoreLabels(f)
	f.only("dimensions", strconv.Itoa(width))
	encoding := "float"
	if f.take("encoding_format", &encoding); encoding != "float" && encoding != "base64" {
		f.fail("encoding_format", "%.80q is not float or base64", encoding)
	}
	inputs = takeInputs(f, "input")
	if slices.ContainsFunc(inputs, func(in input) bool { return in.text == "" && in.ids == nil }) {
		f.fail("input", "an empty string has no embedding")
	}
	f.finish()
	return inputs, encoding == "base64", f.firstError()
}

func (s *Server) embed(x *exchange, f fields) error {
	inputs, asBase64, err := readEmbedding(f, s.model.Info().Width)
	if err != nil {
		return err
	}
	if err := s.encode(inputs); err != nil {
		return s.inField(x, "input", err)
	}
	var data []object
	var used usage
	for batch := range slices.Chunk(inputs, embedTogether) {
		vectors, errs := make([][]float32, len(batch)), make([]error, len(batch))
		var group sync.WaitGroup
		for i, in := range batch {
			used.prompt += len(in.ids)
			group.Add(1)
			go func() {
				defer group.Done()
				vectors[i], errs[i] = s.model.EmbedIDs(x.r.Context(), in.ids)
			}()
		}
		group.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
		for _, vector := range vectors {
			data = append(data, object{"object": "embedding", "index": len(data), "embedding": encodeVector(vector, asBase64)})
		}
	}
	s.metrics.countTokens(used)
	return x.reply(object{
		"object": "list", "model": s.options.Name, "data": data,
		"usage": object{"prompt_tokens": used.prompt, "total_tokens": used.prompt},
	})
}

func encodeVector(vector []float32, asBase64 bool) any {
	if !asBase64 {
		return vector
	}
	var raw []byte // which JSON writes in base64
	for _, v := range vector {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v))
	}
	return raw
}
