/*
 * Turns rows into keys: one for each slot (slots.h), stored slot by slot so that the rows of a
 * warp never meet in a bank of shared memory.
 */
#ifndef GPF_KEYS_CUH
#define GPF_KEYS_CUH

#include "program.cuh"
#include "slots.h"

/* The value is the size of one key. */
enum GpfKeyType
{
	GPF_SHORT_KEYS = 2, /* a rank, a code, GPF_SHORT_NO_CODE or GPF_SHORT_MISSING */
	GPF_FLOAT_KEYS = 4	/* a float32 as it is, a float64's rank, a code, GPF_FLOAT_NO_CODE or NaN */
};

/* Ranks and the codes of every set must be below these. */
constexpr uint32_t GPF_SHORT_NO_CODE = 0xfffe;
constexpr uint32_t GPF_FLOAT_NO_CODE = 1 << 24;

constexpr uint32_t GPF_SHORT_MISSING = 0xffff;

class GpfKeyMaker
{
public:
	virtual ~GpfKeyMaker() = default;

	/* Writes `stride` keys for each slot, a multiple of 32. Those past the last row repeat it. */
	virtual void launch(const GpfBatch &batch, void *keys, uint32_t stride) const = 0;
};

/* The slots must be ranked, unless float32 rows become float keys. */
std::unique_ptr<GpfKeyMaker> gpf_key_maker(GpfProgram &program, const GpfSlots &slots,
										   uint32_t n_columns, GpfKeyType type, const GpfGpu &gpu);

#endif
