// SPDX-License-Identifier: GPL-2.0
/* Hearing that the kernel is about to stop: by a panic, with or without kdump, or by a reboot. */

#include <linux/kmsg_dump.h>
#include <linux/kprobes.h>
#include <linux/notifier.h>
#include <linux/reboot.h>

#include "../compat/compat.h"
#include "recording.h"
#include "write_back.h"

#define PANIC_PREFIX "Kernel panic - not syncing: "

static struct weft_region_console console;

/* Only one CPU gets as far as the end of a panic or a reboot, so the buffer needs no lock. */
static void read_console(struct kmsg_dumper *dumper)
{
	size_t size_bytes = 0;

	weft_kmsg_tail(dumper, console.text, sizeof(console.text) - 1, &size_bytes);
	memset(console.text + size_bytes, 0, sizeof(console.text) - size_bytes);
}

static int on_panic(struct notifier_block *block, unsigned long unused, void *message)
{
	weft_write_back_last(WEFT_ENDING_PANIC, message ?: "", NULL);
	return NOTIFY_DONE;
}

/* First, since any other notifier may hang or reset the board. */
static struct notifier_block panic_block = { .notifier_call = on_panic, .priority = INT_MAX };

/* The timers go on after this, as the drivers shut down. kexec gives no later warning. */
static int on_reboot(struct notifier_block *block, unsigned long action, void *command)
{
	weft_recording_shut_down();
	return NOTIFY_DONE;
}

static struct notifier_block reboot_block = { .notifier_call = on_reboot };

/* This is the last that a kernel does. An emergency restart is a reset, and gets no ending. */
static void on_dump(struct kmsg_dumper *dumper, weft_dump_detail detail)
{
	enum kmsg_dump_reason reason = weft_dump_reason(detail);

	if (reason == KMSG_DUMP_EMERG) {
		weft_write_back_last(0, NULL, NULL);
	} else if (reason != KMSG_DUMP_OOPS) {
		read_console(dumper);
		weft_write_back_last(reason == KMSG_DUMP_PANIC ? WEFT_ENDING_PANIC :
								 WEFT_ENDING_SHUTDOWN,
				     NULL, &console);
	}
}

static struct kmsg_dumper dumper = { .dump = on_dump, .max_reason = KMSG_DUMP_EMERG + 1 };

/* Returns the message of the console's last panic. An oops goes to kdump without one. */
static const char *find_message(void)
{
	static char message[sizeof_field(struct weft_region_ending, message)];
	const char *found = NULL, *next = console.text;

	while ((next = strstr(next, PANIC_PREFIX)))
		found = next += strlen(PANIC_PREFIX);
	if (!found)
		return "";
	strscpy(message, found, min(sizeof(message), strcspn(found, "\n") + 1));
	return message;
}

/* With a crash kernel loaded, a panic calls no notifier and no dumper. Only then is this reached.
 */
static int on_kdump(struct kprobe *probe, struct pt_regs *regs)
{
	read_console(NULL);
	/* An old kernel gives no text here. With crash_kexec_post_notifiers, it has done so. */
	weft_write_back_last(WEFT_ENDING_PANIC, find_message(), console.text[0] ? &console : NULL);
	return 0;
}

static struct kprobe kdump_probe = { .symbol_name = "machine_crash_shutdown",
				     .pre_handler = on_kdump };
static bool has_kdump_probe;

void weft_endings_watch(void)
{
	atomic_notifier_chain_register(&panic_notifier_list, &panic_block);
	register_reboot_notifier(&reboot_block);
	kmsg_dump_register(&dumper);
	has_kdump_probe = IS_ENABLED(CONFIG_KEXEC_CORE) && !register_kprobe(&kdump_probe);
}

void weft_endings_unwatch(void)
{
	if (has_kdump_probe)
		unregister_kprobe(&kdump_probe);
	kmsg_dump_unregister(&dumper);
	unregister_reboot_notifier(&reboot_block);
	atomic_notifier_chain_unregister(&panic_notifier_list, &panic_block);
}
