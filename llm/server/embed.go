package server

import (
	"encoding/binary"
	"math"
	"time"
)

// An embedRequest is a request to OpenAI's /v1/embeddings.
type embedRequest struct {
	inputs     []input
	dimensions int
	asBase64   bool
}

func readEmbedding(f fields, width int) embedRequest {
	ignoreLabels(f)
	r := embedRequest{inputs: takeInputs(f, "input"), dimensions: width}
	for _, in := range r.inputs {
		if in.text == "" && in.ids == nil {
			f.fail("input", "an empty string has no embedding")
		}
	}
	takeWithin(f, "dimensions", &r.dimensions, 1, width)
	if f.has("encoding_format") {
		r.asBase64 = f.takeOneOf("encoding_format", "float", "base64") == "base64"
	}
	return r
}

func (s *Server) embed(x *exchange, f fields) error {
	asked := readEmbedding(f, s.model.Info().Width)
	if err := f.finish(); err != nil {
		return err
	}
	if err := s.encode(asked.inputs); err != nil {
		return inField("input", err)
	}
	texts := make([][]int, len(asked.inputs))
	for i, in := range asked.inputs {
		texts[i] = in.ids
	}
	vectors, err := s.model.EmbedAllIDs(x.r.Context(), texts)
	if err != nil {
		return inField("input", err)
	}
	x.usage.prefill = time.Since(x.began)
	data := x.newListReply("data")
	for i, vector := range vectors {
		x.usage.prompt += len(texts[i])
		embedding := encodeVector(shorten(vector, asked.dimensions), asked.asBase64)
		if err := data.add(object{"object": "embedding", "index": i, "embedding": embedding}); err != nil {
			return err
		}
	}
	return data.finish(object{
		"object": "list",
		"model":  s.options.Name,
		"usage":  object{"prompt_tokens": x.usage.prompt, "total_tokens": x.usage.prompt},
	})
}

// shorten keeps an embedding's first values, and scales them back to a length of 1.
func shorten(vector []float32, dimensions int) []float32 {
	if dimensions == len(vector) {
		return vector
	}
	vector = vector[:dimensions]
	var squares float64
	for _, v := range vector {
		squares += float64(v) * float64(v) // the product is exact, so fusing it changes nothing
	}
	length := max(math.Sqrt(squares), 1e-12)
	for i, v := range vector {
		vector[i] = float32(float64(v) / length)
	}
	return vector
}

func encodeVector(vector []float32, asBase64 bool) any {
	if !asBase64 {
		return vector
	}
	raw, _ := binary.Append(nil, binary.LittleEndian, vector) // floats have a fixed size, so it cannot fail
	return raw                                                // which JSON writes in base64
}
