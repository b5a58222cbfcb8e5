// SPDX-License-Identifier: MIT
#include "tools/ending/ending.h"

#include "tools/present/layout.h"
#include "tools/report/analysis.h"

int ending_print(const char *folder, struct error *error)
{
	static GPtrArray *readings;
	const struct report_options options = { .nr_rows = DEFAULT_ROWS };
	AUTO_JSON *report = NULL;

	readings = readings ? readings : g_ptr_array_new();
	report = analysis_run(folder, &options, readings, error);
	if (!report)
		return -1;
	report_print_section(report, "endings", options.nr_rows);
	return 0;
}
