#include "native.h"

#include <immintrin.h>
#include <stdio.h>

int call_int(void *function) { return ((int (*)(void))function)(); }
void call_void(void *function) { ((void (*)(void))function)(); }

// multiply visits rows and vectors in blocks of 16 by 16, as ggml's matrix product does.
void multiply(ggml_kernel k, float *y, const void *w, int rows, int cols, const float *x, int vectors, void *scratch) {
	enum { block = 16 };
	void (*prepare)(const float *, void *, int64_t) = k.prepare;
	void (*dot)(int, float *, size_t, const void *, size_t, const void *, size_t, int) = k.dot;
	for (int v = 0; v < vectors; v++)
		prepare(x + (size_t)v * cols, (char *)scratch + v * k.input_bytes, cols);
	for (int v0 = 0; v0 < vectors; v0 += block)
		for (int r0 = 0; r0 < rows; r0 += block)
			for (int v = v0; v < v0 + block && v < vectors; v++)
				for (int r = r0; r < r0 + block && r < rows; r++)
					dot(cols, y + (size_t)v * rows + r, 0, (const char *)w + r * k.row_bytes, 0,
					    (const char *)scratch + v * k.input_bytes, 0, 1);
}

void quantize(void *function, const float *row, void *blocks, int64_t n) {
	((void (*)(const float *, void *, int64_t))function)(row, blocks, n);
}

// A vector that is wider than the registers would be kept in memory, so a line is two halves.
typedef uint64_t half_line __attribute__((vector_size(32), aligned(1)));
typedef struct { half_line low, high; } cache_line;

// read_memory loads every byte, from several distant places in turn.
__attribute__((target_clones("avx2", "default")))
uint64_t read_memory(const void *data, size_t bytes, int streams, int prefetch_bytes) {
	const cache_line *lines = data;
	size_t per_stream = bytes / sizeof *lines / streams;
	half_line seen = {0};
	for (size_t i = 0; i < per_stream; i++)
		for (int s = 0; s < streams; s++) {
			const cache_line *line = lines + s * per_stream + i;
			if (prefetch_bytes)
				_mm_prefetch((const char *)line + prefetch_bytes, _MM_HINT_T0);
			seen ^= line->low ^ line->high;
		}
	uint64_t total = 0;
	for (int i = 0; i < 4; i++)
		total ^= seen[i];
	return total;
}

int has_dot_product(void) { return __builtin_cpu_supports("avx512vnni"); }

// Enough sums that no instruction waits for another.
#define EACH_SUM(step) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11) step(12) step(13)
#define DOT_PRODUCT(sum) "vpdpbusd %%zmm0, %%zmm1, %%zmm" #sum ";"
#define PAIRS(sum) "vpmaddubsw %%ymm0, %%ymm1, %%ymm14; vpaddw %%ymm14, %%ymm" #sum ", %%ymm" #sum ";"
#define CLOBBER(sum) "xmm" #sum,

double multiply_registers(int64_t turns) {
	enum { sums = 12 };
	int wide = has_dot_product();
	if (wide)
		for (int64_t i = 0; i < turns; i++)
			__asm__ volatile(EACH_SUM(DOT_PRODUCT) ::: EACH_SUM(CLOBBER) "xmm14");
	else
		for (int64_t i = 0; i < turns; i++)
			__asm__ volatile(EACH_SUM(PAIRS) ::: EACH_SUM(CLOBBER) "xmm14");
	__asm__ volatile("vzeroupper");
	return (double)turns * sums * (wide ? 64 : 32);
}

// The package has no headers, and llama.cpp's parameter structs change often.
// They mostly pass through: the ABI returns and passes large structs in memory,
// and one that is too large does no harm. Only two of a context's first fields are set.
typedef struct { _Alignas(8) uint32_t words[512]; } opaque;
enum { context_tokens = 0, context_sequences = 3 };

static void log_errors(int level, const char *text, void *unused) {
	enum { error = 4 };
	if (level == error)
		fputs(text, stderr);
}

void *llama_open(const llama_api *api, const char *library_dir, const char *path, int threads, int sequences, int tokens) {
	((void (*)(void *, void *))api->log_set)(log_errors, NULL);
	((void (*)(const char *))api->load_backends)(library_dir);
	call_void(api->backend_init);
	void *model = ((void *(*)(const char *, opaque))api->load_model)(path, ((opaque(*)(void))api->model_params)());
	if (!model)
		return NULL;
	opaque settings = ((opaque(*)(void))api->context_params)();
	settings.words[context_tokens] = sequences * tokens;
	settings.words[context_sequences] = sequences;
	void *context = ((void *(*)(void *, opaque))api->new_context)(model, settings);
	if (!context)
		return NULL;
	((void (*)(void *, int32_t, int32_t))api->set_threads)(context, threads, threads);
	// Like llama-bench, keep one pool of threads instead of starting them for each token.
	opaque pool_params = ((opaque(*)(int))api->pool_params)(threads);
	void *pool = ((void *(*)(opaque *))api->new_pool)(&pool_params);
	((void (*)(void *, void *, void *))api->attach_pool)(context, pool, NULL);
	return context;
}

void llama_close(const llama_api *api, void *context) {
	void *model = ((void *(*)(void *))api->get_model)(context);
	((void (*)(void *))api->free_context)(context);
	((void (*)(void *))api->free_model)(model);
}

int llama_keep(const llama_api *api, void *context, const char *path, int save) {
	int32_t tokens[1];
	size_t count;
	if (save)
		return ((size_t(*)(void *, const char *, int32_t, int32_t *, size_t))api->save_state)(context, path, 0, tokens, 0) > 0;
	return ((size_t(*)(void *, const char *, int32_t, int32_t *, size_t, size_t *))api->load_state)(context, path, 0, tokens, 1, &count) > 0;
}

// A token_batch has the layout of llama.cpp's batch: an array for each property of its tokens.
typedef struct {
	int32_t count, *ids;
	float *embeddings;
	int32_t *positions, *sequence_counts, **sequences;
	int8_t *wanted;
} token_batch;

const float *llama_feed(const llama_api *api, void *context, int32_t *tokens, int n, int batch, int sequences, int depth) {
	void *memory = ((void *(*)(void *))api->memory)(context);
	if (depth == 0)
		((void (*)(void *, _Bool))api->clear_memory)(memory, 0);
	else if (!((_Bool(*)(void *, int32_t, int32_t, int32_t))api->forget)(memory, -1, depth, -1))
		return NULL;
	int size = batch * sequences;
	int32_t ids[size], positions[size], ones[size], sequence[size], *lists[size];
	int8_t wanted[size];
	const float *logits = NULL;
	for (int first = 0; first < n; first += batch) {
		for (int i = 0; i < size; i++) {
			ids[i] = tokens[first + i % batch];
			positions[i] = depth + first + i % batch;
			ones[i] = 1;
			sequence[i] = i / batch;
			lists[i] = &sequence[i];
			wanted[i] = i % batch == batch - 1;
		}
		if (((int32_t(*)(void *, token_batch))api->decode)(context, (token_batch){size, ids, NULL, positions, ones, lists, wanted}))
			return NULL;
		logits = ((float *(*)(void *, int32_t))api->logits)(context, -1);
	}
	return logits;
}
