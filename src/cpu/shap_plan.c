/*
 * Lays a forest out for contributions: its splits as steps, its trees as tasks, and each result as
 * a sum over the tasks' slots. All of it depends on the forest alone, which is what fixes the order
 * of every addition.
 */
#include <stdlib.h>
#include <string.h>

#include "cpu/shap_plan.h"
#include "model/outputs.h"

/* Enough tasks for a few rows to occupy a GPU, and few enough that their slots stay small. */
#define TASKS_WANTED 128
#define FEWEST_TASK_STEPS 256

/* A row's results must fit in a gigabyte, as any array in the server must. */
#define MOST_CELLS ((1u << 27) - 16)

/* The columns that are made from one set of features. It is kept under the first of them. */
typedef struct Player
{
	const uint32_t *features;
	uint32_t n_features;
	uint32_t column;
	uint32_t slot; /* in the last task that tested it */
} Player;

/* What the path to a node has seen of a player. */
typedef struct Prior
{
	double share;
	uint16_t level;
	int8_t side;
} Prior;

/* Where in its tree a node is. */
typedef struct Place
{
	double reach; /* the share of the tree's cover */
	uint32_t level;
	uint32_t n_players;
	uint32_t n_finished;
} Place;

typedef struct Planner
{
	const GpfForest *forest;
	GpfShapPlan *plan;
	GpfArena scratch;

	/* The plan's arrays, while they can still be written. */
	GpfShapStep *steps;
	GpfShapPass *passes;
	GpfShapTree *trees;
	GpfShapTask *tasks;
	GpfShapTerm *terms;
	GpfShapCell *cells;

	/* One for each column. */
	uint32_t *player_of;
	Player *players;
	Prior *priors;

	double *means;	 /* of each sum, over the cover */
	uint32_t *rules; /* for each count of passes, one more than where its rule starts */
	uint32_t *slot_players;
	size_t slot_capacity;
	size_t pass_capacity;
	size_t task_capacity;

	/* What is being laid out. */
	GpfShapTask task;
	const GpfTree *tree;
	uint32_t most_players;
} Planner;

static void
check_explainable(const GpfHead *head)
{
	if (head->trees.leaf_kind == GPF_LINEAR_LEAVES)
		gpf_fail(GPF_UNSUPPORTED, "Train the model without linear_tree to explain it.",
				 "contributions are not defined for a model with linear leaves");
	if (!head->trees.has_covers)
		gpf_fail(GPF_UNSUPPORTED,
				 "Covers say how much training data reached each node. Load the model from its "
				 "library's own format, which keeps them.",
				 "contributions need node covers, and the model has none");
	if ((uint64_t) head->outputs.n_sums * (head->inputs.n_features + 1) > MOST_CELLS)
		gpf_fail(GPF_TOO_LARGE, "Explain a model with fewer features or outputs.",
				 "contributions of %u features to %u outputs do not fit in an array",
				 head->inputs.n_features, head->outputs.n_sums);
}

static int
compare_features(const Player *a, const Player *b)
{
	if (a->n_features != b->n_features)
		return a->n_features < b->n_features ? -1 : 1;
	return a->n_features ? memcmp(a->features, b->features, a->n_features * sizeof(uint32_t)) : 0;
}

static int
compare_players(const void *a, const void *b)
{
	const Player *x = a;
	const Player *y = b;
	int order = compare_features(x, y);

	return order ? order : (int) x->column - (int) y->column;
}

static void
find_players(Planner *planner)
{
	const GpfHead *head = &planner->forest->head;
	Player *players = GPF_NEW(&planner->scratch, Player, head->inputs.n_columns);
	Player *sorted = GPF_NEW(&planner->scratch, Player, head->inputs.n_columns);
	uint32_t *player_of = GPF_NEW(&planner->scratch, uint32_t, head->inputs.n_columns);

	planner->priors = GPF_NEW(&planner->scratch, Prior, head->inputs.n_columns);
	for (uint32_t column = 0; column < head->inputs.n_columns; column++)
	{
		Player *player = &players[column];

		*player = (Player){.features = &player->column, .n_features = 1, .column = column};
		if (column >= head->inputs.n_features)
			player->n_features = gpf_column_sources(&head->inputs, column, &player->features);
		sorted[column] = *player;
		planner->priors[column].share = 1;
	}
	qsort(sorted, head->inputs.n_columns, sizeof(Player), compare_players);
	for (uint32_t i = 0, first = 0; i < head->inputs.n_columns; i++)
	{
		if (compare_features(&sorted[first], &sorted[i]) != 0)
			first = i;
		player_of[sorted[i].column] = sorted[first].column;
	}
	planner->players = players;
	planner->player_of = player_of;
}

/* The player's slot in the current task, which gets one if it has none. */
static uint32_t
slot_for(Planner *planner, uint32_t player)
{
	GpfShapTask *task = &planner->task;
	uint32_t *slot = &planner->players[player].slot;

	if (*slot >= task->n_slots || planner->slot_players[task->first_slot + *slot] != player)
	{
		*slot = task->n_slots++;
		planner->slot_players =
			gpf_grow(&planner->scratch, planner->slot_players, &planner->slot_capacity,
					 (size_t) task->first_slot + task->n_slots, sizeof(uint32_t));
		planner->slot_players[task->first_slot + *slot] = player;
	}
	return *slot;
}

/* Comparing with the sibling, not the parent, makes the two shares add up to exactly 1. */
static double
cover_share(double cover, double sibling)
{
	cover = cover > 0 ? cover : 0;
	sibling = sibling > 0 ? sibling : 0;
	return cover + sibling > 0 ? cover / (cover + sibling) : 0.5;
}

static GpfShapLeaf
add_leaf(Planner *planner, const GpfNode *node, double reach)
{
	const GpfForest *forest = planner->forest;

	if (forest->head.trees.leaf_kind == GPF_SCALAR_LEAVES)
	{
		planner->means[planner->tree->sum] += reach * node->value;
		return (GpfShapLeaf){.value = node->value};
	}
	for (uint32_t sum = 0; sum < forest->head.outputs.n_sums; sum++)
		planner->means[sum] += reach * forest->leaf_values[node->leaf + sum];
	return (GpfShapLeaf){.vector = node->leaf};
}

static uint8_t
saturate(size_t count)
{
	return count < UINT8_MAX ? count : UINT8_MAX;
}

/*
 * Adds the steps of a split and all below it, and returns its height. GPF_MAX_DEPTH bounds the
 * recursion.
 */
static uint32_t
add_steps(Planner *planner, const GpfNode *node, Place place) /* NOLINT(misc-no-recursion) */
{
	const GpfNode *children = &planner->forest->nodes[planner->tree->root + node->left];
	const float *covers = &planner->forest->covers[planner->tree->root + node->left];
	int last = gpf_is_leaf(&children[0]) ? 1 : 0;
	uint32_t player = planner->player_of[gpf_node_column(node)];
	Prior prior = planner->priors[player];
	GpfShapStep *step = &planner->steps[planner->plan->n_steps++];
	uint32_t height = 1;

	*step = (GpfShapStep){
		.node = *node,
		.share = cover_share(covers[last], covers[1 - last]),
		.prior = prior.share,
		.slot = slot_for(planner, player),
		.last_is_left = last == 0,
		.shape.n_leaves = gpf_is_leaf(&children[0]) + gpf_is_leaf(&children[1]),
		.shape.prior_side = prior.side,
		.shape.prior_level = prior.level,
		.shape.n_finished = place.n_finished,
	};
	place.n_players += prior.side == 0;
	if (place.n_players > planner->most_players)
		planner->most_players = place.n_players;
	if (place.level > planner->plan->n_levels)
		planner->plan->n_levels = place.level;

	for (int is_last = 0; is_last <= 1; is_last++)
	{
		const GpfNode *child = &children[is_last ? last : 1 - last];
		double share = is_last ? step->share : 1 - step->share;
		int8_t side = is_last ? GPF_SHAP_LAST : GPF_SHAP_FIRST;
		Place below = {place.reach * share, place.level + 1, place.n_players,
					   is_last ? place.n_finished + 1 : 0};

		planner->priors[player] = (Prior){prior.share * share, place.level, side};
		if (gpf_is_leaf(child))
			*(is_last ? &step->last : &step->first) = add_leaf(planner, child, below.reach);
		else
		{
			uint32_t child_height = add_steps(planner, child, below);

			height = child_height < height ? height : child_height + 1;
		}
	}
	planner->priors[player] = prior;
	step->shape.height = saturate(height);
	step->shape.n_steps = saturate(planner->steps + planner->plan->n_steps - step);
	return height;
}

/* Where the rule of this many passes starts. */
static uint32_t
rule_for(Planner *planner, uint32_t n_passes)
{
	GpfShapPlan *plan = planner->plan;

	if (!planner->rules[n_passes])
	{
		planner->passes = gpf_grow(&plan->arena, planner->passes, &planner->pass_capacity,
								   plan->n_passes + n_passes, sizeof(GpfShapPass));
		gpf_shap_rule(n_passes, planner->passes + plan->n_passes);
		planner->rules[n_passes] = plan->n_passes + 1;
		plan->n_passes += n_passes;
	}
	return planner->rules[n_passes] - 1;
}

static void
add_tree(Planner *planner, const GpfTree *tree)
{
	GpfShapPlan *plan = planner->plan;
	const GpfNode *root = &planner->forest->nodes[tree->root];

	planner->tree = tree;
	if (gpf_is_leaf(root))
	{
		add_leaf(planner, root, 1);
		return;
	}

	GpfShapTree *added = &planner->trees[plan->n_trees++];

	planner->most_players = 0;
	added->first_step = plan->n_steps;
	add_steps(planner, root, (Place){.reach = 1});
	added->n_passes = gpf_shap_pass_count(planner->most_players);
	added->first_pass = rule_for(planner, added->n_passes);
	planner->task.n_trees++;
}

/* Trees with vector leaves feed every sum, so they make a task for each. */
static void
finish_task(Planner *planner, uint32_t sum)
{
	GpfShapPlan *plan = planner->plan;
	GpfShapTask task = planner->task;
	uint32_t copies = plan->leaf_values ? planner->forest->head.outputs.n_sums : 1;

	if (task.n_trees == 0)
		return;
	planner->tasks = gpf_grow(&plan->arena, planner->tasks, &planner->task_capacity,
							  plan->n_tasks + copies, sizeof(GpfShapTask));
	planner->slot_players =
		gpf_grow(&planner->scratch, planner->slot_players, &planner->slot_capacity,
				 plan->n_slots + (size_t) copies * task.n_slots, sizeof(uint32_t));
	for (uint32_t copy = 0; copy < copies; copy++)
	{
		memmove(planner->slot_players + plan->n_slots, planner->slot_players + task.first_slot,
				task.n_slots * sizeof(uint32_t));
		task.first_slot = plan->n_slots;
		task.sum = sum + copy;
		planner->tasks[plan->n_tasks++] = task;
		plan->n_slots += task.n_slots;
	}
	planner->task = (GpfShapTask){.first_tree = plan->n_trees, .first_slot = plan->n_slots};
}

static int
compare_trees(const void *a, const void *b)
{
	const GpfTree *x = a;
	const GpfTree *y = b;

	return x->sum != y->sum ? (int) x->sum - (int) y->sum : (int) x->root - (int) y->root;
}

static void
add_tasks(Planner *planner)
{
	const GpfHead *head = &planner->forest->head;
	GpfShapPlan *plan = planner->plan;
	GpfTree *trees = GPF_NEW(&planner->scratch, GpfTree, head->trees.n_trees);
	uint64_t n_splits = (head->trees.n_nodes - head->trees.n_trees) / 2;
	uint64_t task_steps = n_splits * (plan->leaf_values ? head->outputs.n_sums : 1) / TASKS_WANTED;
	uint32_t task_start = 0;

	if (task_steps < FEWEST_TASK_STEPS)
		task_steps = FEWEST_TASK_STEPS;
	planner->steps = GPF_NEW(&plan->arena, GpfShapStep, n_splits);
	planner->trees = GPF_NEW(&plan->arena, GpfShapTree, head->trees.n_trees);
	for (uint32_t i = 0; i < head->trees.n_trees; i++)
		trees[i] = planner->forest->trees[i];
	qsort(trees, head->trees.n_trees, sizeof(GpfTree), compare_trees);

	for (uint32_t i = 0; i < head->trees.n_trees; i++)
	{
		gpf_check_cancel();
		add_tree(planner, &trees[i]);
		if (i + 1 == head->trees.n_trees || trees[i + 1].sum != trees[i].sum ||
			plan->n_steps - task_start >= task_steps)
		{
			finish_task(planner, trees[i].sum);
			task_start = plan->n_steps;
		}
	}
}

/* Gives each feature of each slot's player an equal part of it, or only counts those terms. */
static void
share_slots(Planner *planner, const GpfShapTask *task, GpfShapTerm *terms)
{
	const GpfHead *head = &planner->forest->head;
	GpfShapCell *cells = planner->cells + (size_t) task->sum * (head->inputs.n_features + 1);
	double scale = head->outputs.undivided_margin
					   ? head->outputs.scale
					   : head->outputs.scale / head->outputs.divisors[task->sum];

	for (uint32_t slot = task->first_slot; slot < task->first_slot + task->n_slots; slot++)
	{
		const Player *player = &planner->players[planner->slot_players[slot]];

		for (uint32_t i = 0; i < player->n_features; i++)
		{
			GpfShapCell *cell = &cells[player->features[i]];

			if (terms)
				terms[cell->first_term + cell->n_terms] =
					(GpfShapTerm){scale / player->n_features, slot};
			cell->n_terms++;
		}
	}
}

static void
add_cells(Planner *planner)
{
	const GpfHead *head = &planner->forest->head;
	GpfShapPlan *plan = planner->plan;
	double *biases = GPF_NEW(&planner->scratch, double, head->outputs.n_sums);

	plan->n_cells = head->outputs.n_sums * (head->inputs.n_features + 1);
	planner->cells = GPF_NEW(&plan->arena, GpfShapCell, plan->n_cells);
	for (uint32_t i = 0; i < plan->n_tasks; i++)
		share_slots(planner, &planner->tasks[i], NULL);
	for (GpfShapCell *cell = planner->cells; cell < planner->cells + plan->n_cells; cell++)
	{
		cell->first_term = plan->n_terms;
		if (__builtin_add_overflow(plan->n_terms, cell->n_terms, &plan->n_terms))
			gpf_fail(GPF_TOO_LARGE, "Explain a model with fewer features or outputs.",
					 "the model combines too many features to be explained");
		cell->n_terms = 0;
	}
	planner->terms = GPF_NEW(&plan->arena, GpfShapTerm, plan->n_terms);
	for (uint32_t i = 0; i < plan->n_tasks; i++)
		share_slots(planner, &planner->tasks[i], planner->terms);

	gpf_bare_margins(&head->outputs, planner->means, biases);
	for (uint32_t sum = 0; sum < head->outputs.n_sums; sum++)
		planner->cells[sum * (head->inputs.n_features + 1) + head->inputs.n_features].constant =
			biases[sum];
}

static void
make_plan(void *argument)
{
	Planner *planner = argument;
	const GpfHead *head = &planner->forest->head;

	check_explainable(head);
	if (head->trees.leaf_kind == GPF_VECTOR_LEAVES)
		planner->plan->leaf_values = planner->forest->leaf_values;
	planner->means = GPF_NEW(&planner->scratch, double, head->outputs.n_sums);
	planner->rules = GPF_NEW(&planner->scratch, uint32_t, gpf_shap_pass_count(GPF_MAX_DEPTH) + 1);
	find_players(planner);
	add_tasks(planner);
	add_cells(planner);

	planner->plan->steps = planner->steps;
	planner->plan->passes = planner->passes;
	planner->plan->trees = planner->trees;
	planner->plan->tasks = planner->tasks;
	planner->plan->terms = planner->terms;
	planner->plan->cells = planner->cells;
}

bool
gpf_shap_plan(const GpfForest *forest, GpfShapPlan *plan, GpfError *error)
{
	Planner planner = {.forest = forest, .plan = plan};

	*plan = (GpfShapPlan){.n_levels = 1};

	bool made = gpf_try(make_plan, &planner, error);

	gpf_arena_free(&planner.scratch);
	if (!made)
		gpf_shap_plan_free(plan);
	return made;
}

void
gpf_shap_plan_free(GpfShapPlan *plan)
{
	gpf_arena_free(&plan->arena);
}
