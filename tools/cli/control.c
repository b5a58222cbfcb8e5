// SPDX-License-Identifier: MIT
#include "tools/cli/control.h"

#include <err.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/auxv.h>

#include "lib/shared/instance.h"
#include "tools/cli/region.h"
#include "tools/cli/text.h"

/* How long to wait for a daemon that another command has started, and that is not yet listening. */
#define CONNECT_TRIES 100
#define CONNECT_PAUSE_US 10000

struct control control;

void control_take_flag(int key, const char *value)
{
	control.user |= key == 'u';
	control.kernel |= key == 'k';
	control.all |= key == 'a';
	control.json |= key == FLAG_JSON;
	if (key == 's')
		control.session = value;
	else if (key == 'c')
		control.channel = value;
}

json_t *control_request(const char *verb, json_t *members)
{
	json_t *request =
		must(json_pack("{ss so so* so*}", "verb", verb, "home", wire_text(client_home()),
			       "session", control.session ? wire_text(control.session) : NULL,
			       "channel", control.channel ? wire_text(control.channel) : NULL));

	json_object_update_new(request, members);
	return request;
}

json_t *control_domain_request(const char *verb, json_t *members)
{
	json_t *request = control_request(verb, members);

	if (control.user == control.kernel)
		usage_error("\"%s\" needs either -u, for programs, or -k, for the kernel", verb);
	json_object_set_new(request, "kernel", json_boolean(control.kernel));
	return request;
}

void control_fail(void)
{
	fflush(stdout);
	say("%s", control.error.text);
	exit(EXIT_FAILURE);
}

/*
 * Returns the daemon to start. When this program runs as "lttng", that is lttng-sessiond, because
 * launchers that were written for LTTng look for a process of that name.
 */
static char *daemon_choose(void)
{
	AUTO_FREE char *self = must(strdup((const char *)getauxval(AT_EXECFN)));
	char *path = format_text("%s/lttng-sessiond", dirname(self));

	if (!control.daemon_path && runs_as_lttng() && !access(path, X_OK))
		return path;
	free(path);
	return control.daemon_path ? must(strdup(control.daemon_path)) : client_daemon_path();
}

void control_need_daemon(void)
{
	AUTO_FREE char *group = control.group ? format_text("--group=%s", control.group) : NULL;
	AUTO_FREE char *path = daemon_choose();
	char *argv[] = { path, (char[]){ "--daemonize" }, group, NULL };
	struct error cause = { .text = "the daemon has started, but cannot be reached." };

	if (control.client.connection || !client_connect(&control.client, &control.error))
		return;
	if (!error_is(&control.error, "no-daemon"))
		control_fail();
	if (control.no_daemon)
		errx(EXIT_FAILURE, "no daemon is running, and --no-sessiond forbids starting one");
	/* The daemon's exit status would be lost if our caller had ignored SIGCHLD. */
	signal(SIGCHLD, SIG_DFL);
	client_start_daemon(path, argv, &cause);
	for (int i = 0; client_connect(&control.client, &control.error); i++) {
		if (i == CONNECT_TRIES || !error_is(&cause, "running")) {
			control.error = cause;
			control_fail();
		}
		usleep(CONNECT_PAUSE_US);
		/*
		 * The other daemon may have been killed and be about to exit, so try to start ours
		 * again.
		 */
		client_start_daemon(path, argv, &cause);
	}
}

/* Connects to the daemon. If a killed daemon has left sessions behind, starts a new one first. */
static int connect_or_resume(void)
{
	AUTO_FREE char *left = format_text(WEFT_STATE_FOLDER_FORMAT "/" WEFT_STATE_SESSIONS,
					   client_rundir(), geteuid());

	if (!client_connect(&control.client, &control.error))
		return 0;
	if (!error_is(&control.error, "no-daemon") || control.no_daemon || access(left, F_OK))
		return -1;
	control_need_daemon();
	return 0;
}

/*
 * A command of several requests keeps to the session that was current at its first, even if
 * another command makes a different one current meanwhile.
 */
static void session_pin(const json_t *reply)
{
	if (!control.session && json_is_string(json_object_get(reply, "session")))
		control.session = wire_bytes(json_object_get(reply, "session"));
}

json_t *control_try(json_t *request)
{
	json_t *reply, *answer, *warning;
	size_t i;

	if (!control.client.connection && connect_or_resume()) {
		json_decref(request);
		return NULL;
	}
	if (control.verbose) {
		json_dumpf(request, stderr, JSON_ENSURE_ASCII);
		fputc('\n', stderr);
	}
	reply = client_call(&control.client, request, &control.error);
	if (!reply)
		region_explain(&control.error);
	answer = reply ? reply : control.client.refusal;
	session_pin(answer);
	json_array_foreach(json_object_get(answer, "warnings"), i, warning)
		say("warning: %s", item_text(warning));
	/* A refusal stays until the next one, and must not be told again. */
	json_object_del(control.client.refusal, "warnings");
	return reply;
}

json_t *control_call(json_t *request)
{
	json_t *reply = control_try(request);

	if (!reply)
		control_fail();
	return reply;
}

json_t *control_sessions(void)
{
	json_t *reply =
		control_try(json_pack("{ss so}", "verb", "list", "home", wire_text(client_home())));

	if (!reply && !error_is(&control.error, "no-daemon"))
		control_fail();
	return reply ? reply : json_pack("{s[] sn}", "sessions", "current");
}

void say(const char *format, ...)
{
	const char *prefix = "weft: ";
	char text[4096], *rest = text;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	for (; rest; prefix = "      ") {
		fputs(prefix, stderr);
		text_print_message(stderr, strsep(&rest, "\n"));
		fputc('\n', stderr);
	}
}

void tell(const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	must(vasprintf(&text, format, args) < 0 ? NULL : text);
	va_end(args);
	if (control.quiet)
		return;
	text_print_message(stdout, text);
	putchar('\n');
	fflush(stdout);
}

static const char *keep(char *text)
{
	static char **kept;
	static size_t count;

	if (count % 256 == 0)
		kept = must(reallocarray(kept, count + 256, sizeof(*kept)));
	return kept[count++] = text;
}

const char *item_text(const json_t *text)
{
	return keep(wire_bytes(text));
}

const char *text_of(const json_t *object, const char *key)
{
	return item_text(json_object_get(object, key));
}

const char *texts_join(const json_t *list, const char *separator)
{
	size_t size_bytes, i;
	char *text = NULL;
	FILE *out = must(open_memstream(&text, &size_bytes));
	json_t *item;

	json_array_foreach(list, i, item) {
		fprintf(out, "%s%s", i ? separator : "", item_text(item));
		if (json_is_integer(item))
			fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
	}
	fclose(out);
	return keep(must(text));
}

void json_print(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}

char *path_absolute(const char *path)
{
	AUTO_FREE char *here = *path == '/' ? NULL : getcwd(NULL, 0);

	if (*path != '/' && !here)
		err(EXIT_FAILURE, "cannot tell where \"%s\" is", path);
	return here ? format_text("%s/%s", here, path + (strncmp(path, "./", 2) ? 0 : 2)) :
		      must(strdup(path));
}

char *url_folder(const char *flag, const char *url)
{
	const char *folder = client_url_folder(url);

	if (!folder)
		usage_error("%s supports only a folder or a file:// URL, not \"%s\"", flag, url);
	if (!*folder)
		usage_error("%s needs the name of a folder", flag);
	return path_absolute(folder);
}
