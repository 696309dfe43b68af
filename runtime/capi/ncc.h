/* The C API of ncc's runtime. docs/c-api.md is its manual.

   A function that can fail returns NULL on success, and otherwise an error that the caller frees.
   Nothing aborts, and all state is in a model. One thread at a time may use a model. */
#ifndef NCC_H
#define NCC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes, with the library's soname, whenever a program would have to be compiled again. */
#define NCC_API_VERSION 1

typedef struct ncc_error ncc_error;
typedef struct ncc_model ncc_model;

/* A bool is one byte that holds 0 or 1. */
typedef enum { NCC_F32, NCC_I32, NCC_BOOL } ncc_type;
typedef enum { NCC_INPUT, NCC_PARAMETER, NCC_STATE, NCC_HYPERPARAMETER } ncc_role;

/* An argument or a result. Its elements are dense and in row-major order. */
typedef struct {
  const char *name;
  ncc_type type;
  /* A result that sets a parameter or a state has that role, and any other has NCC_INPUT. */
  ncc_role role;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} ncc_tensor;

typedef struct {
  const char *name;
  size_t argument_count;
  const ncc_tensor *arguments;
  size_t result_count;
  const ncc_tensor *results;
} ncc_entry;

/* Such as "0.1.0". */
const char *ncc_version(void);

const char *ncc_error_message(const ncc_error *error);
void ncc_error_free(ncc_error *error);

/* Loads a .ncx, which holds code that will run in this process. With 0 threads, it takes as many as
   the process may use. On failure *model is NULL. */
ncc_error *ncc_open(const char *path, int threads, ncc_model **model);
/* The same for the bytes of a .ncx, which are copied. */
ncc_error *ncc_open_memory(const void *data, size_t bytes, int threads, ncc_model **model);
/* Frees the model and everything that it has returned, except errors. */
void ncc_close(ncc_model *model);

/* "cpu" or "cuda". An address below is in the host's memory, unless its function says `device`. */
const char *ncc_target(const ncc_model *model);
/* The config as a JSON object, and the text of the module that was compiled. */
const char *ncc_config(const ncc_model *model);
const char *ncc_source(const ncc_model *model);

size_t ncc_entry_count(const ncc_model *model);
/* NULL past the last one. */
const ncc_entry *ncc_entry_at(const ncc_model *model, size_t index);

/* Arguments of one name, type and shape are one tensor in all entries, so what `init` or
   `train_step` writes is what `forward` reads. Each `bytes` below must be the tensor's size. */

/* Copies a value in. */
ncc_error *ncc_set(ncc_model *model, const char *entry, const char *argument, const void *data,
                   size_t bytes);
/* Sets each argument for which a safetensors file has a tensor of that name. A file of a checkpoint
   must match its checksum. */
ncc_error *ncc_load(ncc_model *model, const char *entry, const char *path);

/* How closely a model must match a checkpoint's. Each asks more than the one before: the names and
   shapes of the tensors; the architecture keys of the config; the ops of `forward`. */
typedef enum { NCC_MATCH_SHAPES, NCC_MATCH_CONFIG, NCC_MATCH_OPS } ncc_match;

/* Sets every parameter from a checkpoint, or a run's newest, and the state too if it has an
   optimizer's. One that is damaged or of another model is refused, and no tensor changes. */
ncc_error *ncc_restore(ncc_model *model, const char *checkpoint, ncc_match match);
/* Checks a checkpoint's files against their checksums, the optimizer's if `optimizer` is not 0. */
ncc_error *ncc_verify_checkpoint(const char *checkpoint, int optimizer);

/* Makes runs use the caller's memory, with no copy on the CPU. It must be aligned to its element,
   and stay valid until it is unbound: NULL brings the model's own tensor back as it was. A run
   writes to an argument only if a result of the same name replaces it. */
ncc_error *ncc_bind_argument(ncc_model *model, const char *entry, const char *argument, void *data,
                             size_t bytes);
ncc_error *ncc_bind_result(ncc_model *model, const char *entry, const char *result, void *data,
                           size_t bytes);

/* The same for memory on the model's GPU, with no copy if it is aligned to 256 bytes. */
ncc_error *ncc_bind_device_argument(ncc_model *model, const char *entry, const char *argument,
                                    void *data, size_t bytes);
ncc_error *ncc_bind_device_result(ncc_model *model, const char *entry, const char *result,
                                  void *data, size_t bytes);
/* Gives the GPU's number, and the CUstream of the model's runs. Make that stream wait for whatever
   still uses memory that you bind. A run has ended when ncc_run returns. */
ncc_error *ncc_device(ncc_model *model, int *device, void **stream);
/* Memory on that GPU, to be freed before the model is closed. Any thread may call these. */
ncc_error *ncc_device_allocate(ncc_model *model, size_t bytes, void **data);
ncc_error *ncc_device_free(ncc_model *model, void *data);

/* Arguments that were never given take their defaults. A refused run changes no tensor. */
ncc_error *ncc_run(ncc_model *model, const char *entry);
/* After a run, the model's threads spin for a millisecond in case another follows. This puts them
   to sleep at once, for a caller whose own threads need the cores. The next run wakes them. */
void ncc_rest(ncc_model *model);

/* Gives the address of a tensor's elements, or an error if it has no value yet. The model's own
   tensors never move. On the CPU they may be written between runs. From a GPU this call fetches
   the value, and only ncc_set changes it. */
ncc_error *ncc_argument(ncc_model *model, const char *entry, const char *argument, void **data);
ncc_error *ncc_result(ncc_model *model, const char *entry, const char *result, void **data);

#ifdef __cplusplus
}
#endif

#endif
