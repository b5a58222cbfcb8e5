// SPDX-License-Identifier: MIT
#include "daemon/ctf/metadata.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#include "daemon/base/gaps.h"
#include "daemon/base/kernel-limits.h"
#include "daemon/ctf/ctf-text.h"
#include "lib/shared/instance.h"
#include "daemon/base/util.h"

static void write_string(FILE *out, const char *text)
{
	fputc('"', out);
	for (const unsigned char *c = (const void *)text; *c; c++) {
		if (*c == '"' || *c == '\\')
			fprintf(out, "\\%c", *c);
		else if (*c < ' ' || *c == 0x7f)
			fprintf(out, "\\%03o", *c);
		else
			fputc(*c, out);
	}
	fputc('"', out);
}

static void write_setting(FILE *out, const char *key, const char *text)
{
	fprintf(out, "\t%s = ", key);
	write_string(out, text);
	fputs(";\n", out);
}

static void write_trace(FILE *out, const uint8_t *uuid)
{
	fputs("trace {\n\tmajor = 1;\n\tminor = 8;\n\tbyte_order = le;\n\tuuid = \"", out);
	for (int i = 0; i < CTF_UUID_BYTES; i++)
		fprintf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
	fprintf(out, "\";\n%s};\n\n", ctf_packet_header);
}

/*
 * Readers choose their analyses by LTTng's tracer names and version, so the trace gives those.
 * Weft's own version has other keys.
 */
static void write_environment(FILE *out, const struct trace_identity *identity,
			      const struct machine *machine)
{
	bool kernel = identity->domain == DOMAIN_KERNEL;
	struct utsname here;
	const struct utsname *system = machine->system ? machine->system : &here;
	char date[32];
	struct tm tm;

	uname(&here);
	strftime(date, sizeof(date), "%Y%m%dT%H%M%S%z", localtime_r(&identity->created, &tm));
	fputs("env {\n", out);
	if (identity->holds_gaps) {
		write_setting(out, "domain", GAP_TRACE);
		write_setting(out, "tracer_name", "weft");
	} else {
		write_setting(out, "domain", kernel ? "kernel" : "ust");
		write_setting(out, "tracer_name", kernel ? "lttng-modules" : "lttng-ust");
		fputs("\ttracer_major = 2;\n\ttracer_minor = 13;\n", out);
	}
	write_setting(out, "weft_version", WEFT_VERSION);
	fprintf(out, "\tweft_format = %d;\n", CTF_FORMAT_VERSION);
	if (identity->date_shift_ns)
		fprintf(out, "\tweft_date_shift_ns = %" PRId64 ";\n", identity->date_shift_ns);
	for (int i = 0; identity->window_ns[1] && i < 2; i++)
		fprintf(out, "\tweft_window_%s_ns = %" PRIu64 ";\n", i ? "end" : "begin",
			identity->window_ns[i]);
	if (identity->nr_earlier)
		fprintf(out, "\tweft_earlier_events = %" PRIu64 ";\n", identity->nr_earlier);
	if (machine->settings)
		fputs(machine->settings, out);
	write_setting(out, "hostname", machine->hostname);
	write_setting(out, "trace_name", identity->name);
	write_setting(out, "trace_creation_datetime", date);
	if (kernel) {
		fputs("\ttracer_patchlevel = 0;\n", out);
		write_setting(out, "sysname", system->sysname);
		write_setting(out, "kernel_release", system->release);
		write_setting(out, "kernel_version", system->version);
		write_setting(out, "trace_buffering_scheme", "global");
		if (!machine->system && lockdown_level_seen() == LOCKDOWN_CONFIDENTIALITY)
			write_setting(out, "weft_lockdown",
				      lockdown_name(LOCKDOWN_CONFIDENTIALITY));
	} else if (!identity->holds_gaps) {
		write_setting(out, "tracer_buffering_scheme", "uid");
		fprintf(out, "\ttracer_buffering_id = %u;\n", identity->uid);
		fprintf(out, "\tarchitecture_bit_width = %zu;\n", 8 * sizeof(long));
	}
	fputs("};\n\n", out);
}

void machine_read(struct machine *machine)
{
	*machine = (struct machine){ 0 };
	gethostname(machine->hostname, sizeof(machine->hostname) - 1);
	weft_boot_id_read(machine->boot_id);
}

static void write_clock(FILE *out, int64_t offset_ns, const char *boot_id)
{
	fputs("clock {\n\tname = \"monotonic\";\n", out);
	if (*boot_id)
		write_setting(out, "uuid", boot_id);
	fputs("\tdescription = \"Monotonic Clock\";\n\tfreq = 1000000000;\n\tabsolute = true;\n",
	      out);
	/* Only the seconds may be negative, as they are on a board that booted in 1970. */
	if (offset_ns < 0) {
		int64_t seconds = offset_ns / (int64_t)NS_PER_S - 1;

		fprintf(out, "\toffset_s = %" PRId64 ";\n", seconds);
		offset_ns -= seconds * (int64_t)NS_PER_S;
	}
	fprintf(out, "\toffset = %" PRId64 ";\n};\n\n", offset_ns);
}

void metadata_write_preamble(FILE *out, const struct trace_identity *identity)
{
	struct machine here;
	const struct machine *machine = identity->machine ? identity->machine : &here;

	machine_read(&here);
	fputs(ctf_plain_types, out);
	write_trace(out, identity->uuid);
	write_environment(out, identity, machine);
	write_clock(out, identity->epoch_offset_ns, machine->boot_id);
	fputs(ctf_timed_types, out);
}

/* No name or label can imitate the lines sought here, since write_string() escapes newlines. */
const char *metadata_split(const char *whole, uint8_t uuid[CTF_UUID_BYTES])
{
	static const char key[] = "\n\tuuid = \"";
	const char *digits = strstr(whole, key), *rest = strstr(whole, ctf_timed_types);

	if (!digits || !rest || digits > rest)
		return NULL;
	digits += strlen(key);
	for (int i = 0; i < CTF_UUID_BYTES; i++, digits += 2 + (digits[2] == '-'))
		uuid[i] = (uint8_t)strtoul((char[]){ digits[0], digits[1], 0 }, NULL, 16);
	return rest + strlen(ctf_timed_types);
}

bool metadata_is_of(const char *whole, const char *session_name, time_t created)
{
	AUTO_FREE char *lead = NULL;
	size_t lead_bytes;
	FILE *out = must(open_memstream(&lead, &lead_bytes));
	const char *date;
	char wanted[32];
	long zone;
	struct tm tm;

	write_setting(out, "trace_name", session_name);
	fputs("\ttrace_creation_datetime = \"", out);
	fclose(out);
	date = strstr(whole, must(lead));
	if (!date)
		return false;
	date += lead_bytes;
	zone = strtol(date + strcspn(date, "+-"), NULL, 10) % 10000;
	created += zone / 100 * 3600 + zone % 100 * 60;
	return !strncmp(date, wanted,
			strftime(wanted, sizeof(wanted), "%Y%m%dT%H%M%S", gmtime_r(&created, &tm)));
}

bool metadata_has_stream(const char *text, uint32_t stream_id, uint32_t *next_event_id)
{
	AUTO_FREE char *stream = format_text("stream {\n\tid = %u;\n", stream_id);
	AUTO_FREE char *event = format_text(";\n\tstream_id = %u;\n", stream_id);
	const char *last = NULL;

	for (const char *at = text; (at = strstr(at, event)); at++)
		last = at;
	while (last && last > text && isdigit((unsigned char)last[-1]))
		last--;
	*next_event_id = last ? (uint32_t)strtoul(last, NULL, 10) + 1 : 0;
	return strstr(text, stream);
}

static void write_number(FILE *out, const struct field *field)
{
	bool single = field->size_bytes == sizeof(float);

	if (field->type == WEFT_TYPE_FLOAT)
		fprintf(out, "floating_point { exp_dig = %d; mant_dig = %d;", single ? 8 : 11,
			single ? 24 : 53);
	else
		fprintf(out, "integer { size = %u; signed = %d; encoding = %s; base = %d;",
			8 * field->size_bytes, field->type == WEFT_TYPE_SIGNED,
			field->flags & WEFT_FIELD_TEXT && field->shape != WEFT_SHAPE_SCALAR ?
				"UTF8" :
				"none",
			field->flags & WEFT_FIELD_HEX ? 16 : 10);
	fprintf(out, " align = 8;%s }",
		field->flags & WEFT_FIELD_BIG_ENDIAN ? " byte_order = be;" : "");
}

/* A reader refuses the whole trace if one range is empty or does not fit its field. */
static bool label_fits(const struct field *field, const struct label *label)
{
	uint64_t most = UINT64_MAX >> (64 - 8 * field->size_bytes);
	uint64_t bias = field->type == WEFT_TYPE_SIGNED ? most / 2 + 1 : 0;

	return label->first + bias <= label->last + bias && label->last + bias <= most;
}

static void write_label_value(FILE *out, const struct field *field, uint64_t value)
{
	if (field->type == WEFT_TYPE_SIGNED)
		fprintf(out, "%" PRId64, (int64_t)value);
	else
		fprintf(out, "%" PRIu64, value);
}

static void write_scalar(FILE *out, const struct field *field)
{
	bool labelled = false;

	for (unsigned int i = 0; i < field->nr_labels; i++) {
		const struct label *label = &field->labels[i];

		if (!label_fits(field, label))
			continue;
		if (!labelled) {
			fputs("enum : ", out);
			write_number(out, field);
			fputs(" {\n", out);
			labelled = true;
		}
		fputs("\t\t\t", out);
		write_string(out, label->text);
		fputs(" = ", out);
		write_label_value(out, field, label->first);
		if (label->last != label->first) {
			fputs(" ... ", out);
			write_label_value(out, field, label->last);
		}
		fputs(",\n", out);
	}
	if (labelled)
		fputs("\t\t}", out);
	else
		write_number(out, field);
}

/* The names that one structure has used, as readers show them. */
struct scope {
	char *names[2 * WEFT_MAX_FIELDS];
	unsigned int count;
};

static bool scope_has(const struct scope *scope, const char *name, bool generated)
{
	for (unsigned int i = 0; i < scope->count; i++) {
		const char *other = scope->names[i];

		/* babeltrace2 looks for a duplicate before it drops a name's underscore. */
		if (!strcmp(other, name) || (*other == '_' && !strcmp(other + 1, name)) ||
		    (*name == '_' && !strcmp(other, name + 1) && generated))
			return true;
	}
	return false;
}

/* Makes @wanted an identifier that is new in @scope. */
static const char *scope_add(struct scope *scope, const char *wanted, bool generated)
{
	AUTO_FREE char *stem = must(strdup(wanted));
	char *name;

	for (char *c = stem; *c; c++)
		*c = isalnum((unsigned char)*c) ? *c : '_';
	name = must(strdup(stem));
	for (int serial = 2; scope_has(scope, name, generated); serial++) {
		free(name);
		name = format_text("%s_%d", stem, serial);
	}
	return scope->names[scope->count++] = name;
}

/*
 * Readers drop one leading underscore. The prefix keeps a name from being a keyword, except for
 * three names that it would turn into keywords.
 */
static const char *prefix_of(const char *name)
{
	return !strcmp(name, "Bool") || !strcmp(name, "Complex") || !strcmp(name, "Imaginary") ?
		       "" :
		       "_";
}

/* Readers find "seq" by this path when they match the packets of two machines. */
static void write_headers(FILE *out)
{
#define WIRE(bits, base) \
	"integer { size = " #bits "; align = 1; base = " #base "; byte_order = be; }"
#define PORTS WIRE(16, 10) " _source_port; " WIRE(16, 10) " _dest_port;"
	/* clang-format off */
	static const char transport[] =
		"\t\t\t\tenum : uint8_t { unknown, tcp, udp } _transport_header_type;\n"
		"\t\t\t\tvariant <_transport_header_type> {\n"
		"\t\t\t\t\tstruct { } unknown;\n"
		"\t\t\t\t\tstruct { " PORTS " " WIRE(32, 10) " _seq; " WIRE(32, 10) " _ack_seq; "
			WIRE(4, 10) " _data_offset; " WIRE(3, 10) " _reserved; " WIRE(9, 16) " _flags; } tcp;\n"
		"\t\t\t\t\tstruct { " PORTS " } udp;\n"
		"\t\t\t\t} _transport_header;\n";
	/* clang-format on */

	fprintf(out,
		"\t\tenum : uint8_t { unknown, ipv4, ipv6 } _network_header_type;\n"
		"\t\tvariant <_network_header_type> {\n\t\t\tstruct { } unknown;\n"
		"\t\t\tstruct {\n\t\t\t\tuint8_t _saddr[4]; uint8_t _daddr[4];\n%s\t\t\t} ipv4;\n"
		"\t\t\tstruct {\n\t\t\t\t%s _saddr[8]; %s _daddr[8];\n%s\t\t\t} ipv6;\n"
		"\t\t} _network_header;\n",
		transport, WIRE(16, 16), WIRE(16, 16), transport);
}

static void write_field(FILE *out, struct scope *scope, const struct field *field, const char *name)
{
	const char *length_name = NULL;

	if (field->shape == WEFT_SHAPE_SEQUENCE) {
		AUTO_FREE char *wanted = format_text("_%s_length", name);

		length_name = scope_add(scope, wanted, true);
		fprintf(out, "\t\tuint32_t _%s;\n", length_name);
	}
	fputs("\t\t", out);
	if (field->shape == WEFT_SHAPE_STRING)
		fputs("string", out);
	else
		write_scalar(out, field);
	fprintf(out, " %s%s", prefix_of(name), name);
	if (length_name)
		fprintf(out, "[_%s]", length_name);
	else if (field->shape == WEFT_SHAPE_ARRAY)
		fprintf(out, "[%u]", field->length);
	fputs(";\n", out);
}

static void write_structure(FILE *out, const char *key, const struct field *fields,
			    unsigned int nr_fields)
{
	const char *names[WEFT_MAX_FIELDS] = { 0 };
	struct scope scope = { 0 };

	/* The user's names are added first, so that a generated name gives way in a clash. */
	for (unsigned int i = 0; i < nr_fields; i++) {
		if (!(fields[i].flags & WEFT_FIELD_HIDDEN))
			names[i] = scope_add(&scope, fields[i].name, false);
	}
	fprintf(out, "\t%s := struct {\n", key);
	for (unsigned int i = 0; i < nr_fields; i++) {
		if (fields[i].flags & FIELD_HEADERS)
			write_headers(out);
		else if (names[i])
			write_field(out, &scope, &fields[i], names[i]);
	}
	fputs("\t};\n", out);
	while (scope.count)
		free(scope.names[--scope.count]);
}

/*
 * babeltrace2 2.0 aborts on a class of streams that has a sequence among its contexts and no event.
 * Such a class gets an unused event with id 0.
 */
uint32_t metadata_first_event_id(const struct contexts *contexts)
{
	for (unsigned int i = 0; i < contexts->count; i++) {
		if (contexts->items[i]->field.shape == WEFT_SHAPE_SEQUENCE)
			return 1;
	}
	return 0;
}

void metadata_write_stream(FILE *out, uint32_t stream_id, const struct contexts *contexts)
{
	struct field fields[MAX_CONTEXTS];

	fprintf(out,
		"stream {\n\tid = %u;\n\tevent.header := struct event_header;\n"
		"\tpacket.context := struct packet_context;\n",
		stream_id);
	for (unsigned int i = 0; i < contexts->count; i++)
		fields[i] = contexts->items[i]->field;
	if (contexts->count)
		write_structure(out, "event.context", fields, contexts->count);
	fputs("};\n\n", out);
	if (metadata_first_event_id(contexts))
		metadata_write_event(out, stream_id, 0,
				     &(struct description){ .name = "weft:unused" });
}

void metadata_write_event(FILE *out, uint32_t stream_id, uint32_t event_id,
			  const struct description *description)
{
	fputs("event {\n", out);
	write_setting(out, "name", description->name);
	fprintf(out, "\tid = %u;\n\tstream_id = %u;\n", event_id, stream_id);
	if (description->raw)
		fprintf(out, "\tloglevel = %u;\n", description->raw->level);
	write_structure(out, "fields", description->fields, description->nr_fields);
	fputs("};\n\n", out);
}
