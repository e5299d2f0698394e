// Writes a profile, in the format that the host writes too.
#pragma once
#include "engine.h"

// Sorts the latencies.
void write_profile(FILE *file, const engine *running, size_t iterations, observations observed);
