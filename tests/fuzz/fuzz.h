/* What every libFuzzer target needs. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <plerion/helpers.h>

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
