/*
 * The quadrature rules that contributions are integrated with.
 */
#include <math.h>

#include "cpu/shap_plan.h"

/* Newton's method starts within a few percent of the spacing of the roots. */
#define NEWTON_STEPS 8

/*
 * With m players on a path the integrand is a polynomial of degree below m, so m / 2 points are
 * exact. Very long paths need fewer. The integrand is an average, with binomial weights, of
 * differences between leaves. On the Bernstein ellipse of radius e^s it is therefore at most
 * cosh(s)^m times their range, and the error of n + 1 points is of the order of that times
 * e^(-2ns). At s = 2n / m this is e^(-2n^2 / m), which n^2 = 24m puts far below float64's rounding.
 */
uint32_t
gpf_shap_pass_count(uint32_t n_players)
{
	double points = fmin(ceil(n_players / 2.0), ceil(sqrt(24.0 * n_players)) + 1);

	return (uint32_t) ceil(points / GPF_SHAP_POINTS);
}

double
gpf_shap_steps_per_row(const GpfHead *head)
{
	uint32_t n_players =
		head->trees.depth < head->inputs.n_columns ? head->trees.depth : head->inputs.n_columns;
	double walks = head->trees.leaf_kind == GPF_VECTOR_LEAVES ? head->outputs.n_sums : 1;

	return walks * gpf_shap_pass_count(n_players) * (head->trees.n_nodes - head->trees.n_trees) / 2;
}

/* The Legendre polynomial of this degree at x, and its slope there. */
static double
legendre(uint32_t degree, double x, double *slope)
{
	double value = 1;
	double lower = 0;

	for (uint32_t k = 1; k <= degree; k++)
	{
		double higher = ((2.0 * k - 1) * x * value - (k - 1.0) * lower) / k;

		lower = value;
		value = higher;
	}
	*slope = degree * (lower - x * value) / (1 - x * x);
	return value;
}

void
gpf_shap_rule(uint32_t n_passes, GpfShapPass *passes)
{
	uint32_t n_points = n_passes * GPF_SHAP_POINTS;

	for (uint32_t i = 0; i < n_points; i++)
	{
		GpfShapPass *pass = &passes[i / GPF_SHAP_POINTS];
		double root = cos(M_PI * (i + 0.75) / (n_points + 0.5));
		double slope = 0;

		for (int step = 0; step < NEWTON_STEPS; step++)
		{
			double value = legendre(n_points, root, &slope);

			root -= value / slope;
		}
		pass->points[i % GPF_SHAP_POINTS] = (1 - root) / 2;
		pass->weights[i % GPF_SHAP_POINTS] = 1 / ((1 - root * root) * slope * slope);
	}
}
