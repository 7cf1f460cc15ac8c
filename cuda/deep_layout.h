/*
 * The layout for large trees. A node (node_format.h) has too few bits to name any child in such a
 * tree, and shared memory may hold only a part of it.
 *
 * So a tree is cut into pages. A page is a node and as many whole levels below it as the child
 * field can index. A node whose child field is zero is an exit from the page. Its lowest bit says
 * whether the other bits are the offset of another page (GPF_DEEP_TO_PAGE), or of a leaf word
 * (schedule.h). Splits of one page whose children are equal pairs of leaves share one pair.
 *
 * A tree is stored as its pages, the most visited first, and then its distinct leaf words. As much
 * of the start of that as fits, the tree's top, is copied to shared memory. Sets of categories stay
 * in global memory, as in GpfForest.category_words.
 */
#ifndef GPF_DEEP_LAYOUT_H
#define GPF_DEEP_LAYOUT_H

#include "node_format.h"
#include "schedule.h"

constexpr uint32_t GPF_DEEP_TO_PAGE = 1;

/* Where a tree is in `words`. Both are multiples of four, so that it can be staged. */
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
		uint32_t place; /* its offset in the tree, in words */
	};

	struct Member
	{
		uint32_t node;
		uint32_t left; /* the place of its left child in the page; 0 for an exit */
	};

	struct LeafPair
	{
		uint64_t words[2];
		uint32_t place; /* in the page */
	};

	void add_tree(uint32_t place);
	void cut_pages(uint32_t place);
	uint32_t add_children(uint32_t place, uint32_t left, uint32_t first);
	void place_pages(const std::vector<float> &traffic);
	uint32_t add_leaf(uint64_t word);

	const GpfSchedule &schedule;
	GpfSlots &slots;

	/*
	 * For the tree being added. `members` lists the nodes of each page in turn. The root of a page
	 * is listed twice: there, and as an exit from the page above.
	 */
	std::vector<Page> pages;
	std::vector<Member> members;
	std::vector<LeafPair> leaf_pairs;	 /* of the last page */
	std::vector<uint32_t> recent_leaves; /* indexes of leaf words in `words`, by hash */
};

#endif
