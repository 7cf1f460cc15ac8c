/*
 * Turns rows into keys: one for each slot (slots.h), stored slot by slot.
 */
#ifndef GPF_KEYS_CUH
#define GPF_KEYS_CUH

#include "program.cuh"
#include "slots.h"

/* A key is a number's rank, a category's code, or one of these, which all others must be below. */
template <typename Key>
constexpr Key GPF_MISSING_KEY = Key(-1);
template <typename Key>
constexpr Key GPF_NO_CODE_KEY = Key(-2);

class GpfKeyMaker
{
public:
	virtual ~GpfKeyMaker() = default;

	/* Writes `stride` keys for each slot, a multiple of 32. Those past the last row repeat it. */
	virtual void launch(const GpfCudaBatch &batch, void *keys, uint32_t stride) const = 0;
};

/* Keys have two or four bytes. The slots must be ranked. */
std::unique_ptr<GpfKeyMaker> gpf_key_maker(GpfProgram &program, const GpfSlots &slots,
										   uint32_t n_columns, size_t key_size, const GpfGpu &gpu);

#endif
