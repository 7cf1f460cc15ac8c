/*
 * The layout for large trees, whose nodes (node_format.h) have too few bits left to point anywhere
 * in a tree, and of which shared memory may hold only a part.
 *
 * A tree is cut into pages: a root and as many whole levels below it as a child field can reach
 * from it. A node whose child field is zero ends the walk through a page. Its lowest bit says
 * whether the rest is the place of another page, or of a leaf's word.
 *
 * A tree is its pages, the busiest first, and then its distinct leaf words. As much of its start as
 * fits, its top, goes to shared memory. Sets stay in GpfForest.category_words.
 */
#ifndef GPF_DEEP_LAYOUT_H
#define GPF_DEEP_LAYOUT_H

#include "node_format.h"
#include "schedule.h"

constexpr uint32_t GPF_DEEP_TO_PAGE = 1;

/* In units of four bytes, like the places in nodes. Both are multiples of four. */
struct alignas(8) GpfDeepTree
{
	uint32_t start;
	uint32_t size;
};

class GpfDeepLayout
{
public:
	GpfDeepLayout(const GpfSchedule &schedule, GpfSlots &slots);

	/* Ranks the slots. Returns false if pages would be too small to be of use. */
	bool build(size_t shared_bytes);

	GpfNodeFormat format;
	std::vector<uint32_t> words;
	std::vector<GpfDeepTree> trees;
	uint32_t page_limit = 0; /* in words */
	size_t largest_tree = 0; /* in bytes */

private:
	struct Page
	{
		uint32_t first; /* of its nodes in `members` */
		uint32_t size;
		uint32_t place;
	};

	void add_tree(uint32_t place);
	void cut_pages(const GpfNode *nodes);
	void place_pages(const std::vector<float> &traffic);
	uint32_t add_leaf(uint64_t word);

	const GpfSchedule &schedule;
	GpfSlots &slots;

	/* About the tree being added. The root of a page is also a member of the page above it. */
	std::vector<Page> pages;
	std::vector<uint32_t> members;
	std::vector<uint32_t> recent_leaves; /* their places in `words`, by hash */
};

#endif
