// SPDX-License-Identifier: MIT
/* The graph is one CTF source for each trace, a muxer, and a sink that writes to the pipe. */
#include "tools/decode/babeltrace.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/ctf/ctf.h"
#include "tools/cli/text.h"
#include "tools/decode/babeltrace-messages.h"
#include "tools/decode/babeltrace-traces.h"

/*
 * What the library may use. Each element of an array is an object of some 80 bytes, and metadata
 * grows more than that as it is parsed.
 */
#define BASE_MEMORY_BYTES (64 * MIB)
#define MEMORY_PER_FILE_BYTES (256 * KIB)
#define STREAM_GROWTH 128
#define METADATA_GROWTH 512
#define BASE_SECONDS 10
#define BYTES_PER_SECOND (32 * KIB)

struct graph {
	const bt_component_class_source *source_class;
	const bt_component_class_filter *muxer_class;
	bt_graph *graph;
	const bt_component_filter *muxer;
	uint64_t nr_streams;
	struct messages messages;
	const char *fault; /* what was wrong with a message */
};

struct sizes {
	uint64_t nr_files, total_bytes, largest_bytes, metadata_bytes;
};

static FILE *pipe_out;

static void sizes_add(struct sizes *sizes, const char *folder)
{
	g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);

	for (const char *name; files && (name = g_dir_read_name(files));) {
		AUTO_FREE char *path = format_text("%s/%s", folder, name);
		struct stat status;

		if (stat(path, &status) || !S_ISREG(status.st_mode))
			continue;
		sizes->nr_files++;
		sizes->total_bytes += (uint64_t)status.st_size;
		if (!strcmp(name, "metadata"))
			sizes->metadata_bytes += (uint64_t)status.st_size;
		else
			sizes->largest_bytes = MAX(sizes->largest_bytes, (uint64_t)status.st_size);
	}
}

/* Returns how much of RLIMIT_DATA the process uses already. */
static uint64_t data_bytes(void)
{
	g_autofree char *status = NULL;
	const char *line = g_file_get_contents("/proc/self/status", &status, NULL, NULL) ?
				   strstr(status, "\nVmData:") :
				   NULL;

	return line ? strtoull(line + strlen("\nVmData:"), NULL, 10) * KIB : 0;
}

static void limit_lower(int resource, uint64_t most)
{
	struct rlimit limit;

	getrlimit(resource, &limit);
	limit.rlim_cur = MIN(limit.rlim_cur, most);
	setrlimit(resource, &limit);
}

/* The signal does not come from stdio, so the events that were read can still come out. */
static void crash_take(int signal_number)
{
	if (signal_number != SIGXCPU)
		fflush(pipe_out);
	_exit(EXIT_FAILURE);
}

static void log_ignore(const char *domain, GLogLevelFlags level, const char *text, void *data)
{
}

static void process_confine(const struct sizes *sizes)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGTRAP, SIGXCPU };
	uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	uint64_t memory_bytes = BASE_MEMORY_BYTES + sizes->nr_files * MEMORY_PER_FILE_BYTES +
				sizes->metadata_bytes * METADATA_GROWTH +
				MIN(sizes->largest_bytes * STREAM_GROWTH, machine_bytes / 2);

	limit_lower(RLIMIT_DATA, data_bytes() + memory_bytes);
	limit_lower(RLIMIT_CPU, BASE_SECONDS + sizes->total_bytes / BYTES_PER_SECOND);
	limit_lower(RLIMIT_CORE, 0);
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++)
		signal(crashes[i], crash_take);
	g_log_set_default_handler(log_ignore, NULL);
	bt_logging_set_global_level(BT_LOGGING_LEVEL_NONE);
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
								  void *data)
{
	struct graph *graph = data;
	bt_message_array_const messages;
	uint64_t count;

	switch (bt_message_iterator_next(iterator, &messages, &count)) {
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_OK:
		break;
	case BT_MESSAGE_ITERATOR_NEXT_STATUS_END:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_END;
	default:
		return BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR;
	}
	for (uint64_t i = 0; i < count; i++) {
		if (!graph->fault)
			graph->fault = message_put(&graph->messages, messages[i]);
		bt_message_put_ref(messages[i]);
	}
	return graph->fault || ferror(pipe_out) ?
		       BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_ERROR :
		       BT_GRAPH_SIMPLE_SINK_COMPONENT_CONSUME_FUNC_STATUS_OK;
}

/* The muxer adds an input whenever one is taken, so its last one is always free. */
static int source_connect(struct graph *graph, const bt_component_source *source)
{
	for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++) {
		const bt_port_output *from =
			bt_component_source_borrow_output_port_by_index_const(source, i);
		const bt_port_input *to = bt_component_filter_borrow_input_port_by_index_const(
			graph->muxer, graph->nr_streams++);

		if (bt_graph_connect_ports(graph->graph, from, to, NULL))
			return -1;
	}
	return 0;
}

static int source_add(struct graph *graph, uint64_t index, bt_value *chunks)
{
	AUTO_FREE char *name = format_text("trace-%" PRIu64, index);
	bt_value *params = must(bt_value_map_create());
	const bt_component_source *source;
	bool failed = bt_value_map_insert_entry(params, "inputs", chunks) ||
		      bt_graph_add_source_component(graph->graph, graph->source_class, name, params,
						    BT_LOGGING_LEVEL_NONE, &source);

	bt_value_put_ref(params);
	return failed ? -1 : source_connect(graph, source);
}

static int graph_run(struct graph *graph, bt_value *traces)
{
	const bt_component_sink *sink;

	if (bt_graph_add_filter_component(graph->graph, graph->muxer_class, "muxer", NULL,
					  BT_LOGGING_LEVEL_NONE, &graph->muxer) ||
	    bt_graph_add_simple_sink_component(graph->graph, "sink", NULL, consume, NULL, graph,
					       &sink))
		return -1;
	for (uint64_t i = 0; i < bt_value_array_get_length(traces); i++) {
		if (source_add(graph, i, bt_value_array_borrow_element_by_index(traces, i)))
			return -1;
	}
	if (bt_graph_connect_ports(
		    graph->graph,
		    bt_component_filter_borrow_output_port_by_index_const(graph->muxer, 0),
		    bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL))
		return -1;
	return bt_graph_run(graph->graph) ? -1 : 0;
}

/* What follows @lead in @text, up to the last quote of the kind that ends @lead; or NULL. */
static char *quoted_after(const char *text, const char *lead)
{
	size_t length = strlen(lead);
	const char *end;

	if (strncmp(text, lead, length) != 0)
		return NULL;
	end = strrchr(text + length, lead[length - 1]);
	return end ? must(strndup(text + length, (size_t)(end - text) - length)) : NULL;
}

/* babeltrace gives the name of a stream file that it cannot index only in the text of a cause. */
static char *bad_stream_file(const bt_error *causes)
{
	char *file = NULL;

	for (uint64_t i = 0; causes && !file && i < bt_error_get_cause_count(causes); i++) {
		const char *text =
			bt_error_cause_get_message(bt_error_borrow_cause_by_index(causes, i));

		file = quoted_after(text, "Cannot add stream file `");
		/* Version 2.1 has only this for a file that ends inside its first header. */
		if (!file)
			file = quoted_after(
				text, "Insufficient data in file to fulfill request: path=\"");
	}
	return file;
}

/* The first cause is the deepest. After its colon come addresses and internal state. */
static char *root_cause(const bt_error *causes)
{
	const char *text = "no cause given";

	if (causes && bt_error_get_cause_count(causes))
		text = bt_error_cause_get_message(bt_error_borrow_cause_by_index(causes, 0));
	return must(strndup(text, strcspn(text, ":")));
}

static int explain(const struct graph *graph, const char *folder, struct error *error)
{
	const bt_error *causes = bt_current_thread_take_error();
	AUTO_FREE char *file = bad_stream_file(causes);
	AUTO_FREE char *cause = root_cause(causes);
	AUTO_FREE char *shown = text_escape(file ? file : folder);
	AUTO_FREE char *shown_cause = text_escape(graph->fault ? graph->fault : cause);

	if (causes)
		bt_error_release(causes);
	if (file && g_str_has_suffix(file, CTF_COMPRESSED_SUFFIX))
		return fail(error,
			    "\"%s\" is compressed, and libbabeltrace2 cannot read that.\n"
			    "      Decompress the trace's files with \"zstd -d --rm\".",
			    shown);
	if (file)
		return fail(error,
			    "\"%s\" is cut short, damaged, or no part of the trace.\n"
			    "      Copy it again, or move it out of its folder to read the rest.",
			    shown);
	return fail(error,
		    "cannot read the trace in \"%s\" to its end: %s\n"
		    "      If it is a copy, copy it again. If it holds several traces, name one.",
		    shown, shown_cause);
}

static const bt_plugin *plugin_find(const char *name)
{
	const bt_plugin *plugin = NULL;

	if (bt_plugin_find(name, BT_TRUE, BT_TRUE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin))
		bt_current_thread_clear_error();
	return plugin;
}

static int folders_read(struct graph *graph, const char *root, const GPtrArray *folders,
			bool needs_end, struct error *error)
{
	const bt_plugin *ctf = plugin_find("ctf"), *utils = plugin_find("utils");
	bt_value *traces;

	if (ctf && utils) {
		graph->source_class =
			bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs");
		graph->muxer_class =
			bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer");
	}
	if (!graph->source_class || !graph->muxer_class)
		return fail(error,
			    "libbabeltrace2 cannot find its plugins \"ctf\" and \"utils\".\n"
			    "      Install them, or name their folder in BABELTRACE_PLUGIN_PATH.");
	traces = traces_group(graph->source_class, folders, error);
	if (!traces)
		return -1;
	if (needs_end) {
		int64_t end_ns = traces_end_ns(graph->source_class, traces);

		pipe_put_number(pipe_out, PIPE_END_TIME);
		pipe_put_number(pipe_out, (uint64_t)end_ns);
	}
	/* Under version 0 of its message protocol, libbabeltrace2 2.1 aborts on a BLOB of CTF 2. */
	graph->graph = must(bt_graph_create(bt_get_maximal_mip_version()));
	return graph_run(graph, traces) ? explain(graph, root, error) : 0;
}

void babeltrace_main(FILE *out, const char *root, const GPtrArray *folders, bool needs_end)
{
	static char buffer[64 * KIB];
	struct sizes sizes = { 0 };
	struct graph graph = { 0 };
	struct error error;

	pipe_out = out;
	setvbuf(out, buffer, _IOFBF, sizeof(buffer));
	for (guint i = 0; i < folders->len; i++)
		sizes_add(&sizes, folders->pdata[i]);
	process_confine(&sizes);
	messages_init(&graph.messages, out, sizes.total_bytes * CHAR_BIT);
	if (folders_read(&graph, root, folders, needs_end, &error)) {
		pipe_put_number(out, PIPE_FAILURE);
		pipe_put_text(out, error.text);
	} else {
		pipe_put_number(out, PIPE_DONE);
	}
	fflush(out);
	_exit(EXIT_SUCCESS);
}
