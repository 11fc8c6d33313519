// The C side: loops around llama.cpp's kernels, and the limits of the machine.

#include <stddef.h>
#include <stdint.h>

// A kernel of libggml-cpu, with the function that prepares its input.
typedef struct {
	void *prepare, *dot;
	size_t row_bytes, input_bytes;
} ggml_kernel;

int call_int(void *function);
void call_void(void *function);
void multiply(ggml_kernel k, float *y, const void *w, int rows, int cols, const float *x, int vectors, void *scratch);
void quantize(void *function, const float *row, void *blocks, int64_t n);
int has_dot_product(void);
// multiply_registers takes products of bytes as fast as a core can, and returns how many.
double multiply_registers(int64_t turns);
uint64_t read_memory(const void *data, size_t bytes, int streams, int prefetch_bytes);

// The functions of libllama and libggml that a benchmark needs.
typedef struct {
	void *log_set, *load_backends, *backend_init, *model_params, *load_model, *context_params, *new_context;
	void *set_threads, *pool_params, *new_pool, *attach_pool;
	void *save_state, *load_state;
	void *decode, *logits, *memory, *clear_memory, *forget, *get_model, *free_context, *free_model;
} llama_api;

void *llama_open(const llama_api *api, const char *library_dir, const char *path, int threads, int sequences, int tokens);
void llama_close(const llama_api *api, void *context);
// llama_keep saves the first sequence's cache in a file, or loads it, and reports whether that worked.
int llama_keep(const llama_api *api, void *context, const char *path, int save);
const float *llama_feed(const llama_api *api, void *context, int32_t *tokens, int n, int batch, int sequences, int depth);
