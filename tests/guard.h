// Runs a kernel on copies of its tensors that each lie against an unmapped page, in test programs.
#pragma once
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_PAGE = 65536 };  // a multiple of every page size

typedef struct {
  const void *contents;  // NULL for an output or scratch
  size_t bytes, overread, alignment;
} guard_tensor;

static _Thread_local const char *guard_subject = "a kernel outside the guards";

static void guard_fail(const char *problem) {
  fprintf(stderr, "%s %s.\n", guard_subject, problem);
  _exit(99);
}

static void guard_fault(int number) {
  (void)number;
  guard_fail("wrote to an input, or reached outside a tensor by more than it declares");
}

static size_t guard_room(const guard_tensor *tensor) {
  return (tensor->bytes + tensor->overread + 2 * tensor->alignment) / 4096 * 4096 + 4096;
}

// Maps the tensor with its start or its end against a guard, and fills what is not its contents with poison.
static unsigned char *guard_map(const guard_tensor *tensor, int at_end, int poison, unsigned char **mapping) {
  const size_t room = guard_room(tensor), pages = (room + GUARD_PAGE - 1) / GUARD_PAGE * GUARD_PAGE;
  *mapping = mmap(NULL, pages + 2 * GUARD_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  unsigned char *inner = *mapping + GUARD_PAGE;
  if (*mapping == MAP_FAILED || mprotect(inner, pages, PROT_READ | PROT_WRITE)) guard_fail("found no memory");
  memset(inner + (at_end ? pages - room : 0), poison, room);
  unsigned char *data = inner + (at_end ? (pages - tensor->bytes - tensor->overread) & -tensor->alignment : 0);
  if (tensor->contents) {
    memcpy(data, tensor->contents, tensor->bytes);
    mprotect(inner, pages, PROT_READ);
  }
  return data;
}

// Checks that the poison around a tensor is whole, and unmaps it.
static void guard_unmap(const guard_tensor *tensor, int at_end, int poison, unsigned char *mapping,
                        const unsigned char *data) {
  const size_t room = guard_room(tensor), pages = (room + GUARD_PAGE - 1) / GUARD_PAGE * GUARD_PAGE;
  const unsigned char *start = mapping + GUARD_PAGE + (at_end ? pages - room : 0);
  for (const unsigned char *byte = start; !tensor->contents && byte < start + room; byte++) {
    if (byte == data) byte += tensor->bytes;
    if (byte < start + room && *byte != poison) guard_fail("wrote outside its output or its scratch");
  }
  munmap(mapping, pages + 2 * GUARD_PAGE);
}

// Runs all the rows twice: in one call with each tensor's end guarded, and in two with each start guarded.
__attribute__((noinline, unused)) static void guard_run(const char *subject, const guard_tensor *tensors, size_t count,
                                                        void (*call)(void **, size_t, size_t), size_t rows) {
  const char *outside = guard_subject;
  guard_subject = subject;
  signal(SIGSEGV, guard_fault);
  for (int at_end = 0; at_end < 2; at_end++) {
    const int poison = at_end ? 0xff : 0x7b;
    unsigned char *mappings[count];
    void *data[count];
    for (size_t i = 0; i < count; i++) data[i] = guard_map(&tensors[i], at_end, poison, &mappings[i]);
    const size_t middle = at_end ? 0 : rows / 2;
    if (middle) call(data, 0, middle);
    call(data, middle, rows);
    for (size_t i = 0; i < count; i++) guard_unmap(&tensors[i], at_end, poison, mappings[i], data[i]);
  }
  guard_subject = outside;
}
