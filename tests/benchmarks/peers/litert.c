// Runs LiteRT with XNNPACK. Its wheel has no headers: each function takes pointers and sizes, and returns 0 on success.
#include "driver.h"

typedef int (*Function)();
typedef struct { int rank_and_flags, sizes[MOST_AXES], strides[MOST_AXES]; } Layout;
enum { ON_CPU = 1, READ_AND_WRITE = 2 };

static void *litert, *environment, *signature, *compiled, *inputs[MOST_TENSORS], *outputs[MOST_TENSORS];
static size_t fed_count, output_count;
static Function run;

static Function find(const char *name) {
  Function function = (Function)dlsym(litert, name);
  require(function != NULL, name);
  return function;
}

#define CALL(name, ...) require(!find(#name)(__VA_ARGS__), #name " failed")

static void *make_buffer(size_t index, Layout layout, Function get_tensor, Function get_needs) {
  void *tensor, *needs, *buffer;
  struct { int element; Layout layout; } type;
  require(!get_tensor(signature, index, &tensor), "a tensor is unknown");
  require(!get_needs(compiled, 0L, index, &needs), "a tensor has no buffer");
  CALL(LiteRtGetRankedTensorType, tensor, &type);
  type.layout = layout;  // The file's own may have open sizes.
  CALL(LiteRtCreateManagedTensorBufferFromRequirements, environment, &type, needs, &buffer);
  return buffer;
}

static void *read_input(size_t index, char **words) {
  Layout layout;
  int64_t shape[MOST_AXES];
  CALL(LiteRtGetCompiledModelInputTensorLayout, compiled, 0L, index, &layout);
  for (size_t axis = 0, rank = read_shape(words[2], shape); axis < rank; axis++)
    require(shape[axis] == layout.sizes[axis], "LiteRT is measured only at the shapes in the model's file");
  void *bytes, *buffer = make_buffer(index, layout, find("LiteRtGetSignatureInputTensorByIndex"),
                                     find("LiteRtGetCompiledModelInputBufferRequirements"));
  CALL(LiteRtLockTensorBuffer, buffer, &bytes, READ_AND_WRITE);
  read_file(words[0], bytes);
  CALL(LiteRtUnlockTensorBuffer, buffer);
  return buffer;
}

static void prepare(void *library, const char *path, size_t input_count, char **input_words) {
  void *model, *options;
  Layout layouts[MOST_TENSORS];
  litert = library;
  run = find("LiteRtRunCompiledModel");
  CALL(LiteRtCreateEnvironment, 0, NULL, &environment);
  CALL(LiteRtCreateModelFromFile, environment, path, &model);
  CALL(LiteRtCreateOptions, &options);
  CALL(LiteRtSetOptionsHardwareAccelerators, options, ON_CPU);
  CALL(LiteRtCreateCompiledModel, environment, model, options, &compiled);
  CALL(LiteRtGetModelSignature, model, 0L, &signature);
  CALL(LiteRtGetNumSignatureInputs, signature, &fed_count);
  CALL(LiteRtGetNumSignatureOutputs, signature, &output_count);
  require(fed_count == input_count && output_count <= MOST_TENSORS, "the signature has other inputs, or too many outputs");
  for (size_t i = 0; i < input_count; i++) inputs[i] = read_input(i, input_words + WORDS_OF_INPUT * i);
  CALL(LiteRtGetCompiledModelOutputTensorLayouts, compiled, 0L, output_count, layouts, 1);
  for (size_t i = 0; i < output_count; i++)
    outputs[i] = make_buffer(i, layouts[i], find("LiteRtGetSignatureOutputTensorByIndex"),
                             find("LiteRtGetCompiledModelOutputBufferRequirements"));
}

static void infer(void) { require(!run(compiled, 0L, fed_count, inputs, output_count, outputs), "an inference failed"); }
