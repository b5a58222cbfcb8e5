// SPDX-License-Identifier: GPL-2.0
/* /dev/weft, which passes each call to the descriptor's role, and the life of the module. */

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "anchor.h"
#include "arenas.h"
#include "clock_page.h"
#include "compat/compat.h"
#include "region/region.h"
#include "role.h"

static struct weft_role *file_role(struct file *file)
{
	/* Pairs with the cmpxchg() in take_role(), so that the role is seen complete. */
	return smp_load_acquire(&file->private_data);
}

static int device_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	file->f_mode |= WEFT_FMODE_LARGE_OFFSETS;
	return nonseekable_open(inode, file);
}

static int device_release(struct inode *inode, struct file *file)
{
	struct weft_role *role = file_role(file);

	if (role)
		role->ops->release(role);
	return 0;
}

static int take_role(struct file *file, struct weft_role *role)
{
	if (IS_ERR(role))
		return PTR_ERR(role);
	if (cmpxchg(&file->private_data, NULL, role)) {
		role->ops->release(role);
		return -EBUSY;
	}
	return 0;
}

static int run_command(struct file *file, unsigned int command, union weft_argument *argument)
{
	struct weft_role *role = file_role(file);

	switch (command) {
	case WEFT_IOC_CLOCK_SAMPLE:
		return weft_clock_sample(&argument->sample);
	case WEFT_IOC_ARENA:
		return role ? -EBUSY : take_role(file, weft_arena_open(&argument->arena));
	case WEFT_IOC_OPEN_REMOVED:
		return role ? -EBUSY : take_role(file, weft_arena_open_removed(&argument->removed));
	case WEFT_IOC_WATCH:
		return role ? -EBUSY : take_role(file, weft_watch_open(&argument->watch));
	case WEFT_IOC_CHANNEL:
		return role ? -EBUSY : take_role(file, weft_channel_open(&argument->channel));
	case WEFT_IOC_REOPEN:
		return role ? -EBUSY : take_role(file, weft_channel_reopen(&argument->reopen));
	case WEFT_IOC_REGION_HOLD:
	case WEFT_IOC_REGION_READ:
		return role ? -EBUSY : take_role(file, weft_region_open(command, argument));
	case WEFT_IOC_REGION_STATUS:
	case WEFT_IOC_REGION_DISCARD:
	case WEFT_IOC_REGION_FREE:
		return weft_region_ioctl(command, argument);
	case WEFT_IOC_DROP:
		return weft_channel_drop(argument->word);
	case WEFT_IOC_PROBES:
		argument->word = weft_usable_probes();
		return 0;
	}
	if (!role || !role->ops->ioctl)
		return -ENOTTY;
	return role->ops->ioctl(role, command, argument);
}

/* User memory is touched here, with no lock held, since its owner can make a fault last forever. */
static long device_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	void __user *user = (void __user *)address;
	size_t size_bytes = _IOC_SIZE(command);
	union weft_argument argument;
	int err;

	if (_IOC_TYPE(command) != WEFT_IOC_TYPE || size_bytes > sizeof(argument))
		return -ENOTTY;
	if (copy_from_user(&argument, user, size_bytes))
		return -EFAULT;
	err = run_command(file, command, &argument);
	if (!err && (_IOC_DIR(command) & _IOC_READ) && copy_to_user(user, &argument, size_bytes))
		return -EFAULT;
	return err;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct weft_role *role = file_role(file);

	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (!role)
		return weft_clock_mmap(vma);
	return role->ops->mmap ? role->ops->mmap(role, vma) : -ENODEV;
}

static ssize_t device_read(struct file *file, char __user *buffer, size_t size_bytes, loff_t *pos)
{
	struct weft_role *role = file_role(file);

	return role && role->ops->read ? role->ops->read(role, buffer, size_bytes) : -EINVAL;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct weft_role *role = file_role(file);

	return role && role->ops->poll ? role->ops->poll(role, file, table) : EPOLLERR;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = device_mmap,
	.read = device_read,
	.poll = device_poll,
	WEFT_FOPS_LARGE_OFFSETS,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "weft",
	.fops = &device_fops,
	.mode = 0666,
};

static int __init weft_init(void)
{
	int err;

	weft_arenas_init();
	err = weft_clock_init();
	if (err)
		return err;
	err = weft_region_init();
	if (err)
		goto err_clock;
	err = weft_channels_init();
	if (err)
		goto err_region;
	err = misc_register(&device);
	if (err)
		goto err_channels;
	return 0;

err_channels:
	weft_channels_exit();
err_region:
	weft_region_exit();
err_clock:
	weft_clock_exit();
	return err;
}
module_init(weft_init);

/* Every open file holds the module, so only arenas and kept channels remain. */
static void __exit weft_exit(void)
{
	misc_deregister(&device);
	weft_region_leave();
	weft_channels_exit();
	weft_region_exit();
	weft_arenas_exit();
	weft_anchors_exit();
	weft_clock_exit();
}
module_exit(weft_exit);

MODULE_DESCRIPTION("Weft tracer: arenas, clock and kernel events");
MODULE_LICENSE("GPL");
