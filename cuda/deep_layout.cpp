/*
 * Builds the deep layout.
 */
#include "deep_layout.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "keys.cuh"

static constexpr int FEWEST_CHILD_BITS = 3;

/*
 * The width of the child field, and so the size of a page, for trees that fit in shared memory and
 * for those that do not. Small pages mean more exits, but let the top hold just the busiest nodes.
 */
static constexpr int WHOLE_TREE_CHILD_BITS = 9;
static constexpr int TOP_CHILD_BITS = 7;

static constexpr uint32_t HASH_BITS = 14;

GpfDeepLayout::GpfDeepLayout(const GpfSchedule &schedule, GpfSlots &slots)
	: schedule(schedule), slots(slots), recent_leaves(1 << HASH_BITS)
{
}

bool
GpfDeepLayout::build(size_t shared_bytes)
{
	size_t most_nodes = 0;

	for (uint32_t place = 0; place < schedule.n_trees(); place++)
		most_nodes = std::max<size_t>(most_nodes, schedule.n_nodes(place));
	slots.rank();

	bool may_fit_whole = most_nodes * sizeof(uint32_t) <= shared_bytes / 3;
	int best_bits = may_fit_whole ? WHOLE_TREE_CHILD_BITS : TOP_CHILD_BITS;

	/*
	 * An exit must be able to name any offset in the tree. A tree has at most three words for each
	 * node: a split takes two if it starts a page, and a leaf takes one and two for its leaf word.
	 */
	int child_bits =
		std::min({GpfNodeFormat::child_bits_left(slots, schedule.forest.n_category_words),
				  31 - int(gpf_bits(3 * most_nodes)), best_bits});

	if (child_bits < FEWEST_CHILD_BITS || slots.highest_key() >= GPF_MISSING_KEY<uint32_t>)
		return false;
	format = GpfNodeFormat(slots, child_bits);
	page_limit = 1U << child_bits;
	words.reserve(size_t(schedule.forest.head.trees.n_nodes) * 5 / 4);
	for (uint32_t place = 0; place < schedule.n_trees(); place++)
	{
		gpf_cuda_check_cancel();
		add_tree(place);
	}
	return true;
}

/*
 * Returns the place of two siblings in the last page, whose first member is `first`. They are added
 * unless they are leaves, and it has an equal pair. A classifier's trees end in few different
 * pairs.
 */
uint32_t
GpfDeepLayout::add_children(uint32_t place, uint32_t left, uint32_t first)
{
	const GpfNode *nodes = schedule.nodes(place);
	uint32_t next = uint32_t(members.size()) - first;

	if (gpf_is_leaf(&nodes[left]) && gpf_is_leaf(&nodes[left + 1]))
	{
		LeafPair pair = {{schedule.leaf_word(place, left), schedule.leaf_word(place, left + 1)},
						 next};

		for (const LeafPair &earlier : leaf_pairs)
			if (earlier.words[0] == pair.words[0] && earlier.words[1] == pair.words[1])
				return earlier.place;
		leaf_pairs.push_back(pair);
	}
	members.insert(members.end(), {{left, 0}, {left + 1, 0}});
	return next;
}

/* Pages, and the members of each, come out in breadth-first order. */
void
GpfDeepLayout::cut_pages(uint32_t place)
{
	const GpfNode *nodes = schedule.nodes(place);
	std::vector<uint32_t> roots = {0};

	pages.clear();
	members.clear();
	for (size_t i = 0; i < roots.size(); i++)
	{
		auto first = uint32_t(members.size());

		gpf_cuda_check_cancel();
		leaf_pairs.clear();
		members.push_back({roots[i], 0});
		for (size_t level = first, end = first + 1; level < end; level = end, end = members.size())
		{
			for (size_t member = level; member < end; member++)
				if (uint32_t left = nodes[members[member].node].left)
				{
					uint32_t children = add_children(place, left, first);

					members[member].left = children;
				}
			if (members.size() - first <= page_limit)
				continue;

			/* The next level does not fit, so the splits of this one start pages of their own. */
			members.resize(end);
			for (size_t member = level; member < end; member++)
				if (std::exchange(members[member].left, 0) != 0)
					roots.push_back(members[member].node);
		}
		pages.push_back({first, uint32_t(members.size()) - first, 0});
	}
}

/* The root's page comes first, then the others by the visits that their average node gets. */
void
GpfDeepLayout::place_pages(const std::vector<float> &traffic)
{
	std::vector<std::pair<float, uint32_t>> by_visits;
	uint32_t next = pages[0].size;

	for (uint32_t i = 1; i < pages.size(); i++)
	{
		float visits = 0;

		for (uint32_t member = 0; member < pages[i].size; member++)
			visits += traffic[members[pages[i].first + member].node];
		by_visits.emplace_back(-visits / float(pages[i].size), i);
	}
	std::sort(by_visits.begin(), by_visits.end());
	for (auto [busyness, i] : by_visits)
	{
		pages[i].place = next;
		next += pages[i].size;
	}
}

/*
 * Returns the leaf word's offset in the tree. Equal words are usually stored once, which pays since
 * a classifier's leaves have few distinct values.
 */
uint32_t
GpfDeepLayout::add_leaf(uint64_t word)
{
	uint32_t &recent = recent_leaves[word * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS)];
	uint32_t start = trees.back().start;

	if (recent <= start || memcmp(&words[recent], &word, sizeof(word)) != 0)
	{
		recent = uint32_t(words.size());
		words.insert(words.end(), {uint32_t(word), uint32_t(word >> 32)});
	}
	return recent - start;
}

void
GpfDeepLayout::add_tree(uint32_t place)
{
	const GpfNode *nodes = schedule.nodes(place);
	auto start = uint32_t(words.size());

	cut_pages(place);
	place_pages(schedule.traffic(place));
	trees.push_back({start, 0});
	words.resize(gpf_round_up(start + members.size(), 2));

	const Page *next_page = pages.data() + 1;

	for (const Page &page : pages)
		for (uint32_t i = 0; i < page.size; i++)
		{
			auto [index, left] = members[page.first + i];
			const GpfNode &node = nodes[index];
			uint32_t word;

			gpf_cuda_check_cancel(page.first + i);
			if (gpf_is_leaf(&node))
				word = 2 * add_leaf(schedule.leaf_word(place, index));
			else if (left == 0)
				word = 2 * next_page++->place + GPF_DEEP_TO_PAGE;
			else
				word = format.encode(slots, node, left, uint32_t(node.set));
			words[start + page.place + i] = word;
		}
	words.resize(gpf_round_up(words.size(), 4));
	trees.back().size = uint32_t(words.size()) - start;
	largest_tree = std::max(largest_tree, trees.back().size * sizeof(uint32_t));
}
