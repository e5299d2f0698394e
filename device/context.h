// The types that every model shares.
#ifndef NEONSMITH_CONTEXT_1
#define NEONSMITH_CONTEXT_1

// One inference in progress.
typedef struct neonsmith_call {
  void *arena, *state, *scratch;
  const void *const *inputs;
  void *const *outputs;
} neonsmith_call;

// One workload. `run` computes the rows from `begin` up to `end`, and threads may call it side by side, each with its
// own number and a range that is not empty. A step that has no rows has no function.
typedef struct neonsmith_step {
  void (*run)(const neonsmith_call *call, size_t thread, size_t begin, size_t end);
  size_t rows;
} neonsmith_step;

// Is given each step in turn, and returns when all its rows are done.
typedef struct neonsmith_scheduler {
  void (*run)(struct neonsmith_scheduler *self, const neonsmith_call *call, const neonsmith_step *step);
} neonsmith_scheduler;

// The memory of a model, which the caller owns and aligns to 64 bytes. A context serves one inference at a time.
typedef struct neonsmith_context {
  void *arena;                     // holds nothing between inferences
  void *state;                     // lasts between inferences
  void *scratch;                   // a piece for each thread, one after the other
  neonsmith_scheduler *scheduler;  // or NULL, to run on the calling thread
} neonsmith_context;

// What the caller must allocate, in bytes. The first three are multiples of 64, and scratch is for each thread.
typedef struct neonsmith_sizes {
  size_t arena_bytes, state_bytes, scratch_bytes;
  size_t input_count, output_count;
  const size_t *input_bytes, *output_bytes;
} neonsmith_sizes;

#endif
