// Runs ONNX Runtime, fully optimised. Its wheel has no headers: the interface is a table whose positions never change.
#include "driver.h"

typedef void *(*Function)();
typedef struct { const Function *(*get_table)(uint32_t version); } Base;
enum {
  GetErrorMessage = 2, CreateEnv = 3, CreateSession = 7, Run = 9, CreateSessionOptions = 10, SetIntraOpNumThreads = 24,
  SessionGetOutputCount = 31, SessionGetInputName = 36, SessionGetOutputName = 37, CreateTensorAsOrtValue = 48,
  GetTensorMutableData = 51, GetAllocatorWithDefaultOptions = 78,
};
enum { TABLE_VERSION = 16, LOG_ERRORS = 3 };

static const Function *table;
static void *session, *inputs[MOST_TENSORS], *outputs[MOST_TENSORS];
static char *input_names[MOST_TENSORS], *output_names[MOST_TENSORS];
static size_t fed_count, output_count;

static void check(void *status) {
  if (status) require(0, table[GetErrorMessage](status));
}

#define CALL(function, ...) check(table[function](__VA_ARGS__))

static void *read_input(void *allocator, char **words) {
  int64_t shape[MOST_AXES];
  void *tensor, *bytes;
  CALL(CreateTensorAsOrtValue, allocator, shape, read_shape(words[2], shape), atoi(words[1]), &tensor);
  CALL(GetTensorMutableData, tensor, &bytes);
  read_file(words[0], bytes);
  return tensor;
}

static void prepare(void *library, const char *model, size_t input_count, char **input_words) {
  void *environment, *options, *allocator;
  const Base *(*get_base)(void) = (const Base *(*)(void))dlsym(library, "OrtGetApiBase");
  table = get_base()->get_table(TABLE_VERSION);
  fed_count = input_count;
  CALL(CreateEnv, LOG_ERRORS, "peer", &environment);
  CALL(CreateSessionOptions, &options);
  CALL(SetIntraOpNumThreads, options, 1);
  CALL(CreateSession, environment, model, options, &session);
  CALL(GetAllocatorWithDefaultOptions, &allocator);
  CALL(SessionGetOutputCount, session, &output_count);
  require(output_count <= MOST_TENSORS, "too many outputs");
  for (size_t i = 0; i < output_count; i++) CALL(SessionGetOutputName, session, i, allocator, &output_names[i]);
  for (size_t i = 0; i < input_count; i++) {
    CALL(SessionGetInputName, session, i, allocator, &input_names[i]);
    inputs[i] = read_input(allocator, input_words + WORDS_OF_INPUT * i);
  }
}

static void infer(void) { CALL(Run, session, NULL, input_names, inputs, fed_count, output_names, output_count, outputs); }
