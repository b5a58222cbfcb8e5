// SPDX-License-Identifier: MIT
#include "daemon/kernel/fixed.h"

#include <pthread.h>
#include <string.h>

#include "daemon/base/tracefs.h"
#include "syscall-table.h"

/*
 * An event is spelled "NAME FIELD:KIND...". Beside the kinds of syscalls.tbl there are c for a
 * task's name, v for a sequence of ints, and h for a packet's headers. The names and their order
 * are those of LTTng.
 */
#define TASK " comm:c tid:i prio:i"
#define PACKET " skbaddr:p len:u name:c digest:u network_header:h"
#define MAX_FIXED_FIELDS (2 * MAX_SPELLED_FIELDS + 1) /* with padding */

/* In the order of the structures in uapi/device.h. */
static const struct {
	char origin[32];
	const char *text;
} direct_events[WEFT_NR_KERNEL_EVENTS] = {
	/* clang-format off */
	[WEFT_KERNEL_SCHED_SWITCH] = { "sched:sched_switch", "sched_switch prev_comm:c prev_tid:i "
		"prev_prio:i prev_state:l next_comm:c next_tid:i next_prio:i" },
	[WEFT_KERNEL_SCHED_WAKING] = { "sched:sched_waking", "sched_waking" TASK " target_cpu:i" },
	[WEFT_KERNEL_SCHED_WAKEUP] = { "sched:sched_wakeup", "sched_wakeup" TASK " target_cpu:i" },
	[WEFT_KERNEL_SCHED_WAKEUP_NEW] = { "sched:sched_wakeup_new",
		"sched_wakeup_new" TASK " target_cpu:i" },
	[WEFT_KERNEL_SCHED_MIGRATE_TASK] = { "sched:sched_migrate_task",
		"sched_migrate_task" TASK " orig_cpu:i dest_cpu:i" },
	[WEFT_KERNEL_SCHED_PROCESS_FORK_NS] = { "sched:sched_process_fork", "sched_process_fork "
		"parent_comm:c parent_tid:i parent_pid:i child_comm:c child_tid:i child_pid:i "
		"parent_ns_inum:u child_ns_inum:u vtids:v" },
	[WEFT_KERNEL_SCHED_PROCESS_EXEC] = { "sched:sched_process_exec",
		"sched_process_exec filename:s tid:i old_tid:i" },
	[WEFT_KERNEL_SCHED_PROCESS_EXIT] = { "sched:sched_process_exit", "sched_process_exit" TASK },
	[WEFT_KERNEL_SCHED_PROCESS_FREE] = { "sched:sched_process_free", "sched_process_free" TASK },
	[WEFT_KERNEL_IRQ_HANDLER_ENTRY] = { "irq:irq_handler_entry",
		"irq_handler_entry irq:i name:s" },
	[WEFT_KERNEL_IRQ_HANDLER_EXIT] = { "irq:irq_handler_exit", "irq_handler_exit irq:i ret:i" },
	[WEFT_KERNEL_SOFTIRQ_ENTRY] = { "irq:softirq_entry", "irq_softirq_entry vec:u" },
	[WEFT_KERNEL_SOFTIRQ_EXIT] = { "irq:softirq_exit", "irq_softirq_exit vec:u" },
	[WEFT_KERNEL_SOFTIRQ_RAISE] = { "irq:softirq_raise", "irq_softirq_raise vec:u" },
	[WEFT_KERNEL_NET_DEV_QUEUE] = { "net:net_dev_queue", "net_dev_queue" PACKET },
	[WEFT_KERNEL_NET_RECEIVE] = { "net:netif_receive_skb", "net_if_receive_skb" PACKET },
	/* Only the module has these. */
	[WEFT_KERNEL_MODULE_INIT_BEGIN] = { "", "module_init_begin name:s" },
	[WEFT_KERNEL_MODULE_INIT_END] = { "", "module_init_end name:s ret:i" },
	/* clang-format on */
};

/* In the order of enum kernel_dump_event, and of the structures in dump.c. */
static const char *const dump_events[] = {
	"start",
	"process_state tid:i pid:i ppid:i name:c type:i mode:i submode:i status:i cpu:u file_table_address:p",
	"process_pid_ns tid:i vtid:i vpid:i ns_level:i ns_inum:u",
	"file_descriptor file_table_address:p pid:i fd:i flags:u fmode:u filename:s",
	"interrupt irq:u name:s action:s",
	"block_device dev:u diskname:s",
	"end",
	"cpufreq khz:u limit_khz:u cpus:s frequencies:s",
	"cooling state:u type:s",
};

static const char syscall_prefixes[WEFT_NR_SYSCALL_SETS][24] = {
	[WEFT_SYSCALL_ENTRY] = "syscall_entry_",
	[WEFT_SYSCALL_EXIT] = "syscall_exit_",
	[WEFT_SYSCALL_COMPAT_ENTRY] = "compat_syscall_entry_",
	[WEFT_SYSCALL_COMPAT_EXIT] = "compat_syscall_exit_",
};

/* The spelling of each system call by its number: first native calls, then compat calls. */
static const char *syscalls[2][WEFT_MAX_SYSCALLS];

/* Returns syscall_texts with all its repeats spelled out. See syscall-table.sh. */
static const char *syscalls_expand(void)
{
	static char texts[SYSCALL_TEXTS_BYTES];
	char *end = texts;

	for (const unsigned char *at = syscall_texts; end < texts + sizeof(texts); at++) {
		unsigned int length = (*at >> 3 & 15) + 3, distance = (*at & 7) << 8 | at[1];

		if (*at < 128) {
			*end++ = (char)*at;
		} else {
			end = mempcpy(end, end - distance, length);
			at++;
		}
	}
	return texts;
}

static void syscalls_index(void)
{
	unsigned int narrow = kernel_long_bytes() == 4;
	const char *text = syscalls_expand();

	for (size_t row = 0; row < ARRAY_SIZE(syscall_numbers); row++, text += strlen(text) + 1) {
		for (unsigned int abi = narrow; abi < 2; abi++) {
			const uint8_t *bytes = syscall_numbers[row];
			unsigned int number = bytes[abi] | (bytes[2] >> 4 * abi & 15) << 8;

			if (number < WEFT_MAX_SYSCALLS)
				syscalls[abi - narrow][number] = text;
		}
	}
}

static enum weft_syscall_set set_of(uint32_t id)
{
	return (id - WEFT_KERNEL_SYSCALLS) / WEFT_MAX_SYSCALLS;
}

static bool is_exit(uint32_t id)
{
	return set_of(id) == WEFT_SYSCALL_EXIT || set_of(id) == WEFT_SYSCALL_COMPAT_EXIT;
}

const char *fixed_event_text(uint32_t id)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (id < WEFT_NR_KERNEL_EVENTS)
		return direct_events[id].text;
	if (!is_syscall_id(id))
		return id >= DUMP_START && id <= DUMP_LAST ? dump_events[id - DUMP_START] : NULL;
	pthread_once(&once, syscalls_index);
	return syscalls[set_of(id) >= WEFT_SYSCALL_COMPAT_ENTRY][id % WEFT_MAX_SYSCALLS];
}

bool syscall_is_known(uint32_t id)
{
	return is_syscall_id(id) && fixed_event_text(id);
}

size_t syscall_prefix_length(uint32_t id)
{
	return strlen(syscall_prefixes[set_of(id)]);
}

const char *fixed_event_origin(uint32_t id)
{
	return id < WEFT_NR_KERNEL_EVENTS && *direct_events[id].origin ? direct_events[id].origin :
									 NULL;
}

static bool name_spell(uint32_t id, const char *text, char name[WEFT_MAX_NAME + 1])
{
	char *end = stpcpy(name, is_syscall_id(id) ? syscall_prefixes[set_of(id)] :
				 id >= DUMP_START  ? "lttng_statedump_" :
						     "");

	if (text)
		*(char *)mempcpy(end, text, strcspn(text, " ")) = '\0';
	else if (is_syscall_id(id))
		sprintf(end, "unknown_%u", id % WEFT_MAX_SYSCALLS);
	return text || is_syscall_id(id);
}

bool fixed_event_name(uint32_t id, char name[WEFT_MAX_NAME + 1])
{
	return name_spell(id, fixed_event_text(id), name);
}

unsigned int syscall_strings(uint32_t id)
{
	const char *text = is_exit(id) ? NULL : fixed_event_text(id);
	unsigned int strings = 0;

	for (unsigned int i = 0; text && (text = strchr(text, ':')); i++)
		strings |= (unsigned int)(*++text == 's') << i;
	return strings;
}

static struct field field_of(const char *name, char kind, unsigned int long_bytes)
{
	struct field field = UNSIGNED_FIELD(name, strchr("iuv", kind) ? 4 : long_bytes);

	if (kind == 'c')
		return (struct field)TEXT_FIELD(name, WEFT_PROCNAME_BYTES);
	if (kind == 'h')
		return (struct field)FIELD(name, UNSIGNED, SEQUENCE, 1,
					   WEFT_FIELD_HEX | FIELD_HEADERS, 0);
	if (kind == 's')
		return (struct field)STRING_FIELD(name);
	field.type = strchr("ilv", kind) ? WEFT_TYPE_SIGNED : WEFT_TYPE_UNSIGNED;
	field.shape = kind == 'v' ? WEFT_SHAPE_SEQUENCE : WEFT_SHAPE_SCALAR;
	field.flags = kind == 'p' ? WEFT_FIELD_HEX : 0;
	return field;
}

struct description *fixed_event_parse(uint32_t id, const char *spelling,
				      unsigned int native_long_bytes)
{
	bool entry = is_syscall_id(id) && !is_exit(id);
	const char *text = is_syscall_id(id) && !entry ? " ret:l" : spelling;
	unsigned int long_bytes = !entry			   ? 8 :
				  set_of(id) == WEFT_SYSCALL_ENTRY ? native_long_bytes :
								     4;
	unsigned int scalars_bytes = 0;
	char name[WEFT_MAX_NAME + 1], *words, *word;
	struct description *event;
	struct field *field;

	if (!name_spell(id, spelling, name))
		return NULL;
	text = strchrnul(text ? text : " arg0:p arg1:p arg2:p arg3:p arg4:p arg5:p", ' ');
	event = zeros_alloc(sizeof(*event) + MAX_FIXED_FIELDS * sizeof(*field) + strlen(name) +
			    strlen(text) + 2);
	field = event->fields;
	event->name = words = (char *)&field[MAX_FIXED_FIELDS];
	words = memcpy(stpcpy(words, name) + 1, text, strlen(text) + 1);
	while ((word = strtok_r(words, " :", &words))) {
		*field = field_of(word, *strtok_r(words, " ", &words), long_bytes);
		scalars_bytes += field_scalar_bytes(field++);
		/* Each argument takes 8 bytes of the record, even the address of a string. */
		if (entry && (scalars_bytes % 8 || !field_scalar_bytes(field - 1))) {
			*field = (struct field)PADDING_FIELD(8 - scalars_bytes % 8);
			scalars_bytes += field_scalar_bytes(field++);
		}
	}
	if (entry && scalars_bytes < sizeof(struct weft_syscall_entry))
		*field++ = (struct field)PADDING_FIELD(sizeof(struct weft_syscall_entry) -
						       scalars_bytes);
	event->nr_fields = (unsigned int)(field - event->fields);
	return event;
}

struct description *fixed_event_describe(uint32_t id)
{
	return fixed_event_parse(id, fixed_event_text(id), kernel_long_bytes());
}
