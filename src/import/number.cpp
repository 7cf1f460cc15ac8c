/*
 * Numbers to and from text. This is C++ for <charconv>, which ignores the locale and is several
 * times as fast as strtod().
 */
#include "import/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace
{

/*
 * Whether a valid number that is out of range is too large, rather than too small: whether its
 * first significant digit is left of the point once the exponent is applied.
 */
bool
overflows(const char *text, const char *end)
{
	const char *mark = std::find_if(text, end, [](char c) { return c == 'e' || c == 'E'; });
	const char *point = std::find(text, mark, '.');
	const char *first = std::find_if(text, mark, [](char c) { return c >= '1' && c <= '9'; });
	int64_t exponent = 0;

	if (mark != end &&
		std::from_chars(mark + (mark[1] == '+' ? 2 : 1), end, exponent).ec != std::errc())
		return mark[1] != '-';
	return exponent > first - point;
}

template <typename Float>
bool
parse(const char *text, size_t length, Float *value)
{
	const char *end = text + length;
	auto [stop, problem] = std::from_chars(text, end, *value);

	if (stop != end || problem == std::errc::invalid_argument)
		return false;
	if (problem == std::errc::result_out_of_range)
	{
		Float magnitude = overflows(text, end) ? std::numeric_limits<Float>::infinity() : 0;

		*value = text[0] == '-' ? -magnitude : magnitude;
	}
	return true;
}

} // namespace

bool
gpf_parse_double(const char *text, size_t length, double *value)
{
	return parse(text, length, value);
}

/* Before version 12, libstdc++ calls a subnormal out of range; float64 has room for this one's. */
bool
gpf_parse_float(const char *text, size_t length, float *value)
{
	double wide = 0;

	if (!parse(text, length, value))
		return false;
	if (*value == 0 && parse(text, length, &wide) &&
		std::fabs(wide) > std::numeric_limits<float>::denorm_min() / 2.0)
		*value = static_cast<float>(wide);
	return true;
}

bool
gpf_whole_number(double number, int64_t *value)
{
	if (!(number >= -0x1p63 && number < 0x1p63) || number != std::trunc(number))
		return false;
	*value = static_cast<int64_t>(number);
	return true;
}

bool
gpf_parse_int(const char *text, size_t length, int64_t *value)
{
	auto [stop, problem] = std::from_chars(text, text + length, *value);
	double number = 0;

	if (stop == text + length)
		return problem == std::errc();
	return parse(text, length, &number) && gpf_whole_number(number, value);
}

void
gpf_format_number(double value, char text[GPF_NUMBER_BYTES])
{
	char *last = text + GPF_NUMBER_BYTES - 1;
	int64_t whole = 0;
	bool fixed = std::fabs(value) >= 1e-4 && std::fabs(value) < 1e15;
	auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;

	if (gpf_whole_number(value, &whole))
		*std::to_chars(text, last, whole).ptr = '\0';
	else
		*std::to_chars(text, last, value, format).ptr = '\0';
}
