/*
 * Turns rows into keys: one for each slot (slots.h), of one, two or four bytes.
 *
 * Rows are taken in strips, whose keys for one slot fill a line across all the banks of shared
 * memory. Each bank holds the keys of one lane of every warp in the strip, so the rows of a warp
 * never meet in a bank, whichever slots they ask for.
 *
 * In global memory a line is cut into pieces of 16 bytes, stored [strip][piece][slot].
 */
#ifndef GPF_KEYS_CUH
#define GPF_KEYS_CUH

#include "program.cuh"
#include "slots.h"

constexpr uint32_t GPF_LINE_BYTES = 128;

template <typename Key>
constexpr uint32_t GPF_STRIP_ROWS = GPF_LINE_BYTES / sizeof(Key);

/*
 * A key is a number's rank, or a category's code, or its slot's n_codes for a value that is in no
 * set. All those must be below this one.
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

/* The slots must be ranked. */
std::unique_ptr<GpfKeyMaker> gpf_key_maker(GpfProgram &program, const GpfSlots &slots,
										   uint32_t n_columns, size_t key_size, const GpfGpu &gpu);

#endif
