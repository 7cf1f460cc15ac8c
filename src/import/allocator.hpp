/*
 * An allocator for RapidJSON, which does not check what its own returns.
 */
#ifndef GPF_ALLOCATOR_HPP
#define GPF_ALLOCATOR_HPP

#include <cstdlib>
#include <new>

#include <rapidjson/allocators.h>

namespace gpf
{

struct CheckedAllocator : rapidjson::CrtAllocator
{
	static void *Realloc(void *old, size_t /*old_size*/, size_t size)
	{
		void *memory = std::realloc(old, size);

		if (memory == nullptr)
			throw std::bad_alloc();
		return memory;
	}
};

} // namespace gpf

#endif
