package main

/*
#cgo CFLAGS: -O2
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include "native.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/tritfmt/tritfmt/internal/checkpoint/gguf/ggml"
)

// A library is a shared object that stays loaded. Its first missing symbol is kept in err.
type library struct {
	path   string
	handle unsafe.Pointer
	err    error
}

func openLibrary(path string) (*library, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	handle := C.dlopen(name, C.RTLD_NOW)
	if handle == nil {
		return nil, fmt.Errorf("cannot load %s: %s", path, C.GoString(C.dlerror()))
	}
	return &library{path: path, handle: handle}, nil
}

func (l *library) find(symbol string) unsafe.Pointer {
	name := C.CString(symbol)
	defer C.free(unsafe.Pointer(name))
	return C.dlsym(l.handle, name)
}

func (l *library) need(symbol string) unsafe.Pointer {
	address := l.find(symbol)
	if address == nil && l.err == nil {
		l.err = fmt.Errorf("%s has no %s", l.path, symbol)
	}
	return address
}

// A backend is one build of libggml-cpu.
type backend struct {
	*library
	name  string
	score int // llama.cpp loads the highest
}

// loadBackends returns the builds that this CPU can run, llama.cpp's own choice
// first. It leaves out those without AVX2, which would flatter tritfmt.
func loadBackends(dir, only string) ([]backend, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "libggml-cpu*.so"))
	if err != nil {
		return nil, err
	}
	var backends []backend
	for _, path := range paths {
		l, err := openLibrary(path)
		if err != nil {
			return nil, err
		}
		b := backend{l, cmp.Or(strings.Trim(strings.TrimSuffix(filepath.Base(path), ".so")[len("libggml-cpu"):], "-"), "native"), 1}
		if score := l.find("ggml_backend_score"); score != nil {
			b.score = int(C.call_int(score))
		}
		hasAVX2, initialise := l.need("ggml_cpu_has_avx2"), l.need("ggml_cpu_init")
		if l.err != nil {
			return nil, l.err
		}
		if b.score > 0 && C.call_int(hasAVX2) != 0 && (only == "" || only == b.name) {
			C.call_void(initialise)
			backends = append(backends, b)
		}
	}
	if len(backends) == 0 {
		return nil, fmt.Errorf("%s has no such CPU back end with AVX2 that runs here", dir)
	}
	slices.SortFunc(backends, func(a, b backend) int { return b.score - a.score })
	return backends, nil
}

// A ggmlKernel multiplies rows of one width in one of ggml's formats.
type ggmlKernel struct {
	c       C.ggml_kernel
	cols    int
	scratch []byte
}

func (b backend) ternaryKernel(cols int) (*ggmlKernel, error) {
	const q8KBytes = 292
	return b.kernel("quantize_row_q8_K", "ggml_vec_dot_tq2_0_q8_K", cols, ggml.TQ2.RowSize(cols), cols/ggml.TQ2.BlockLen()*q8KBytes)
}

func (b backend) bf16Kernel(cols int) (*ggmlKernel, error) {
	return b.kernel("ggml_cpu_fp32_to_bf16", "ggml_vec_dot_bf16", cols, 2*cols, 2*cols)
}

func (b backend) kernel(prepare, dot string, cols, rowBytes, inputBytes int) (*ggmlKernel, error) {
	k := C.ggml_kernel{prepare: b.need(prepare), dot: b.need(dot), row_bytes: C.size_t(rowBytes), input_bytes: C.size_t(inputBytes)}
	return &ggmlKernel{k, cols, make([]byte, batchVectors*inputBytes)}, b.err
}

func (k *ggmlKernel) multiply(y []float32, w []byte, x []float32) {
	C.multiply(k.c, (*C.float)(&y[0]), unsafe.Pointer(&w[0]), C.int(len(w)/int(k.c.row_bytes)), C.int(k.cols),
		(*C.float)(&x[0]), C.int(len(x)/k.cols), unsafe.Pointer(&k.scratch[0]))
}

func readMemory(data []byte, streams, prefetchBytes int) {
	C.read_memory(unsafe.Pointer(&data[0]), C.size_t(len(data)), C.int(streams), C.int(prefetchBytes))
}

// multiplyRegisters takes products of bytes for a few milliseconds, as fast as a core can, and returns how many.
func multiplyRegisters() float64 { return float64(C.multiply_registers(1 << 20)) }

// peakInstruction names what multiplyRegisters uses.
func peakInstruction() string {
	if C.has_dot_product() != 0 {
		return "AVX-512's VPDPBUSD"
	}
	return "AVX2's VPMADDUBSW and VPADDW"
}

// quantizer returns one of ggml's functions that turn a row of floats into blocks.
func (b backend) quantizer(symbol string, to ggml.Type) (func(dst []byte, row []float32) []byte, error) {
	function := b.need(symbol)
	return func(dst []byte, row []float32) []byte {
		start := len(dst)
		dst = append(dst, make([]byte, to.RowSize(len(row)))...)
		C.quantize(function, (*C.float)(&row[0]), unsafe.Pointer(&dst[start]), C.int64_t(len(row)))
		return dst
	}, b.err
}

// A llama is a context of a model, loaded by libllama with its default settings, which include an F16 cache.
type llama struct {
	api     C.llama_api
	context unsafe.Pointer
}

func openLlama(libDir string, cpu backend, path string, sequences, tokens int) (*llama, error) {
	paths, _ := filepath.Glob(filepath.Join(libDir, "libllama.*so"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no libllama", libDir)
	}
	l, err := openLibrary(paths[0])
	if err != nil {
		return nil, err
	}
	api := C.llama_api{
		log_set: l.need("llama_log_set"), load_backends: l.need("ggml_backend_load_all_from_path"), backend_init: l.need("llama_backend_init"),
		model_params: l.need("llama_model_default_params"), load_model: l.need("llama_model_load_from_file"),
		context_params: l.need("llama_context_default_params"), new_context: l.need("llama_init_from_model"),
		set_threads: l.need("llama_set_n_threads"), pool_params: l.need("ggml_threadpool_params_default"),
		new_pool: cpu.need("ggml_threadpool_new"), attach_pool: l.need("llama_attach_threadpool"),
		save_state: l.need("llama_state_seq_save_file"), load_state: l.need("llama_state_seq_load_file"),
		decode: l.need("llama_decode"), logits: l.need("llama_get_logits_ith"),
		memory: l.need("llama_get_memory"), clear_memory: l.need("llama_memory_clear"), forget: l.need("llama_memory_seq_rm"),
		get_model: l.need("llama_get_model"), free_context: l.need("llama_free"), free_model: l.need("llama_model_free"),
	}
	if err := cmp.Or(l.err, cpu.err); err != nil {
		return nil, err
	}
	cDir, cPath := C.CString(libDir), C.CString(path)
	defer C.free(unsafe.Pointer(cDir))
	defer C.free(unsafe.Pointer(cPath))
	context := C.llama_open(&api, cDir, cPath, threads, C.int(sequences), C.int(tokens))
	if context == nil {
		return nil, errors.New("llama.cpp could not load the model")
	}
	return &llama{api, context}, nil
}

func (l *llama) close() { C.llama_close(&l.api, l.context) }

// fill gives the first sequence these tokens. That takes minutes, so their cache is kept in a file.
func (l *llama) fill(tokens []int32, path string) error {
	const load, save, batch = 0, 1, 500
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	if exists(path) && C.llama_keep(&l.api, l.context, name, load) != 0 {
		return nil
	}
	if _, err := l.feed(tokens, batch, 1, 0, 0); err != nil {
		return err
	}
	if C.llama_keep(&l.api, l.context, name, save) == 0 {
		return fmt.Errorf("llama.cpp could not write %s", path)
	}
	return nil
}

// feed keeps the first depth tokens of each sequence, and adds the same tokens to every one, batch at a time.
// It lends the last logits.
func (l *llama) feed(tokens []int32, batch, sequences, depth, vocab int) ([]float32, error) {
	logits := C.llama_feed(&l.api, l.context, (*C.int32_t)(&tokens[0]), C.int(len(tokens)), C.int(batch), C.int(sequences), C.int(depth))
	if logits == nil {
		return nil, errors.New("llama.cpp failed to decode")
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(logits)), vocab), nil
}
