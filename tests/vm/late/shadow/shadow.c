// SPDX-License-Identifier: GPL-2.0
/*
 * What no emulator shows: the memory behind a cache that never writes a line back unasked.
 *
 * weft.ko gets the first half of a reserved range. While "watch" is set, each line that it writes
 * back is copied to the second half. /dev/shadow reads and writes both halves.
 */

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/io.h>
#include <linux/ioport.h>
#include <linux/kprobes.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/vmalloc.h>

#define LINE_BYTES 64UL

#ifdef CONFIG_ARM
#define regs_get_kernel_argument(regs, nr) ((regs)->uregs[nr])
#endif

static unsigned long address, half_bytes;
module_param(address, ulong, 0);
module_param(half_bytes, ulong, 0);

static void *memory;
static struct kprobe probe;
static unsigned long nr_calls;

static int copy_lines(struct kprobe *unused, struct pt_regs *regs)
{
	unsigned long first = regs_get_kernel_argument(regs, 0);
	unsigned long end = ALIGN(first + regs_get_kernel_argument(regs, 1), LINE_BYTES);
	unsigned long offset;

	first &= -LINE_BYTES;
	offset = (vmalloc_to_pfn((void *)first) << PAGE_SHIFT) + offset_in_page(first) - address;
	if (!WARN_ON(offset > half_bytes || end - first > half_bytes - offset))
		memcpy(memory + half_bytes + offset, (void *)first, end - first);
	WRITE_ONCE(nr_calls, nr_calls + 1);
	return 0;
}

static int set_watch(const char *text, const struct kernel_param *param)
{
	if (probe.addr)
		unregister_kprobe(&probe);
	probe = (struct kprobe){ .symbol_name = "weft_write_back", .pre_handler = copy_lines };
	return *text == '1' ? register_kprobe(&probe) : 0;
}
module_param_call(watch, set_watch, NULL, NULL, 0200);

/* Keeps this CPU's interrupts off until others have done many write-backs, or fails. */
static int lock_up(const char *text, const struct kernel_param *param)
{
	unsigned long before;
	int tries = 10000000;

	local_irq_disable();
	before = READ_ONCE(nr_calls);
	while (READ_ONCE(nr_calls) - before < 20 && --tries)
		udelay(2);
	local_irq_enable();
	return tries ? 0 : -ETIMEDOUT;
}
module_param_call(lock_up, lock_up, NULL, NULL, 0200);

static ssize_t shadow_read(struct file *file, char __user *to, size_t size_bytes, loff_t *pos)
{
	return simple_read_from_buffer(to, size_bytes, pos, memory, 2 * half_bytes);
}

static ssize_t shadow_write(struct file *file, const char __user *from, size_t size_bytes,
			    loff_t *pos)
{
	return simple_write_to_buffer(memory, 2 * half_bytes, pos, from, size_bytes);
}

static const struct file_operations fops = { .owner = THIS_MODULE,
					     .read = shadow_read,
					     .write = shadow_write };
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = "shadow", .fops = &fops };

static int __init shadow_init(void)
{
	memory = memremap(address, 2 * half_bytes, MEMREMAP_WB);
	if (!memory)
		return -ENOMEM;
	/* For the test of a range that another driver has. It fails for System RAM. */
	request_mem_region(address + half_bytes, half_bytes, "shadow");
	return misc_register(&device);
}
module_init(shadow_init);

MODULE_DESCRIPTION("Weft's tests: what a reset would leave of the persistent region");
MODULE_LICENSE("GPL");
