/*
 * From features to columns. Each feature is rounded, made missing and given its gap as the model
 * says, several at a time, and then the derived columns follow.
 */
#include <math.h>
#include <string.h>

#include "model/derived.h"
#include "model/lanes.h"

#define MOST_VECTORS 32 /* of features, whose rules are gathered at once */

typedef float Floats __attribute__((vector_size(GPF_LANES * sizeof(float))));

/* What is done to GPF_LANES features. */
typedef struct Rules
{
	GpfDoubles least; /* as in GpfGap; all three are NaN for a feature that has none */
	GpfDoubles most;
	GpfDoubles fill;
	GpfBits is_hashed;
} Rules;

float
gpf_round_down(double x)
{
	float nearest = (float) x;

	return nearest > x ? nextafterf(nearest, -INFINITY) : nearest;
}

bool
gpf_columns_are_features(const GpfInputs *inputs)
{
	for (uint32_t i = 0; i < inputs->n_features; i++)
		if (inputs->features[i].rules & GPF_HAS_GAP)
			return false;
	return inputs->derived == NULL && isnan(inputs->missing_value);
}

GPF_INLINE void
gather_rules(const GpfFeature *features, size_t count, Rules *rules)
{
	static const GpfGap none = {NAN, NAN, NAN};

	memset(&rules[(count - 1) / GPF_LANES], 0, sizeof(Rules));
	for (size_t i = 0; i < count; i++)
	{
		const GpfGap *gap = features[i].rules & GPF_HAS_GAP ? &features[i].gap : &none;

		rules[i / GPF_LANES].least[i % GPF_LANES] = gap->least;
		rules[i / GPF_LANES].most[i % GPF_LANES] = gap->most;
		rules[i / GPF_LANES].fill[i % GPF_LANES] = gap->fill;
		rules[i / GPF_LANES].is_hashed[i % GPF_LANES] = -(features[i].kind == GPF_HASHED);
	}
}

#define AS(type, vector) __builtin_convertvector(vector, type)

/* One number, if that is all that there is room for, or else GPF_LANES. */
GPF_INLINE void
store(char *to, GpfRowType type, const GpfDoubles *x, size_t n_lanes)
{
	Floats narrow = AS(Floats, *x);

	if (n_lanes == 1)
		gpf_set_column(to, type, 0, (*x)[0]);
	else if (type == GPF_FLOAT32)
		memcpy(to, &narrow, sizeof(narrow));
	else
		memcpy(to, x, sizeof(*x));
}

/*
 * Encodes n_vectors * n_lanes features of each row, from number `first`. Rounding would ruin a
 * hash, and trees test only the columns derived from it.
 */
GPF_INLINE void
encode_lanes(const GpfInputs *inputs, size_t first, size_t n_vectors, size_t n_lanes,
			 double *features, uint32_t count, GpfRowType type, char *rows)
{
	bool rounds = inputs->float32_input;
	double missing = rounds ? (float) inputs->missing_value : inputs->missing_value;
	bool changes_features = rounds || !isnan(missing);
	size_t n_features = inputs->n_features;
	size_t row_bytes = gpf_row_bytes(inputs, type);
	Rules rules[MOST_VECTORS];

	gather_rules(inputs->features + first, n_vectors * n_lanes, rules);
	for (size_t r = 0; r < count; r++, features += n_features, rows += row_bytes)
		for (size_t v = 0, at = first; v < n_vectors; v++, at += GPF_LANES)
		{
			const Rules *own = &rules[v];
			GpfDoubles x = {features[at]};

			if (n_lanes == GPF_LANES)
				memcpy(&x, &features[at], sizeof(x));
			if (changes_features)
			{
				GpfDoubles seen = rounds ? AS(GpfDoubles, AS(Floats, x)) : x;

				x = GPF_WHERE(own->is_hashed, x, GPF_MISSING_WHERE(seen == missing, seen));
				store((char *) &features[at], GPF_FLOAT64, &x, n_lanes);
			}
			x = GPF_WHERE(~(x <= (double) INFINITY), own->fill,
						  GPF_MISSING_WHERE((x >= own->least) & (x <= own->most), x));
			x = (GpfDoubles) ((GpfBits) x & ~own->is_hashed);
			store(rows + at * type, type, &x, n_lanes);
		}
}

static GPF_ALSO_FOR_AVX2 void
encode_features(const GpfInputs *inputs, double *features, uint32_t count, GpfRowType type,
				void *rows)
{
	size_t done = 0;

	while (inputs->n_features - done >= GPF_LANES)
	{
		size_t left = (inputs->n_features - done) / GPF_LANES;
		size_t n_vectors = left < MOST_VECTORS ? left : MOST_VECTORS;

		encode_lanes(inputs, done, n_vectors, GPF_LANES, features, count, type, rows);
		done += n_vectors * GPF_LANES;
	}
	for (; done < inputs->n_features; done++)
		encode_lanes(inputs, done, 1, 1, features, count, type, rows);
}

void
gpf_encode_rows(const GpfInputs *inputs, double *features, uint32_t count, GpfRowType type,
				void *rows)
{
	encode_features(inputs, features, count, type, rows);
	if (inputs->derived != NULL)
		gpf_derive_columns(inputs, features, count, type, rows);
}

void
gpf_encode_row(const GpfInputs *inputs, double *features, GpfRowType type, void *columns)
{
	gpf_encode_rows(inputs, features, 1, type, columns);
}
