/*
 * Turns rows into keys: one for each slot (slots.h), of one, two or four bytes.
 *
 * Keys are arranged so that reading them from shared memory causes no bank conflicts, although each
 * thread of a warp may ask for another slot. A strip is as many rows as have 128 bytes of keys for
 * one slot: 64 rows, or two warps, for two-byte keys. Those 128 bytes are a line, and span all 32
 * banks. Bank n of every line holds the keys of thread n of each warp in the strip, so a thread
 * always reads its own bank.
 *
 * In global memory a line is cut into pieces of 16 bytes, stored as [strip][piece][slot].
 */
#ifndef GPF_KEYS_CUH
#define GPF_KEYS_CUH

#include "program.cuh"
#include "slots.h"

constexpr uint32_t GPF_LINE_BYTES = 128;

template <typename Key>
constexpr uint32_t GPF_STRIP_ROWS = GPF_LINE_BYTES / sizeof(Key);

/*
 * The key of a missing value. Any other key is lower: a number's rank, a category's code, or the
 * slot's n_codes for a value that is in no set.
 */
template <typename Key>
constexpr Key GPF_MISSING_KEY = Key(-1);

class GpfKeyMaker
{
public:
	virtual ~GpfKeyMaker() = default;

	/* Writes `stride` keys for each slot, in whole strips. Those past the last row repeat it. */
	virtual void launch(const GpfCudaBatch &batch, void *keys, uint32_t stride) const = 0;
};

/* Call GpfSlots::rank() first. key_size is 1, 2 or 4. */
std::unique_ptr<GpfKeyMaker> gpf_key_maker(GpfProgram &program, const GpfSlots &slots,
										   size_t row_bytes, size_t key_size, const GpfGpu &gpu);

#endif
