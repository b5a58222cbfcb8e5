// SPDX-License-Identifier: GPL-2.0
/*
 * An arena's window on the region. Pages are mapped as they are touched, and taken away again
 * through the window's own address space.
 *
 * Wherever the window has no pane it shows one page of its own, over and over. So no access gets a
 * signal, and a mapping of any size costs only its page tables.
 */

#include <linux/anon_inodes.h>
#include <linux/kref.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "../compat/compat.h"
#include "window.h"

struct weft_window {
	struct kref refs; /* the arena, each extent and each file */
	atomic_t nr_files;
	struct address_space mapping;
	struct page *blank;
	struct rw_semaphore lock; /* a fault reads under it until its pages are mapped */
	struct list_head panes;
};

static const struct address_space_operations no_operations;

struct weft_window *weft_window_create(void)
{
	struct weft_window *window = kzalloc(sizeof(*window), GFP_KERNEL_ACCOUNT);

	if (!window)
		return NULL;
	/* Not charged to a cgroup, or a 32-bit Linux 5.10 would refuse to map it. */
	window->blank = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (!window->blank) {
		kfree(window);
		return NULL;
	}
	kref_init(&window->refs);
	address_space_init_once(&window->mapping);
	window->mapping.a_ops = &no_operations;
	init_rwsem(&window->lock);
	INIT_LIST_HEAD(&window->panes);
	return window;
}

static void window_free(struct kref *refs)
{
	struct weft_window *window = container_of(refs, struct weft_window, refs);

	put_page(window->blank);
	kfree(window);
}

struct weft_window *weft_window_get(struct weft_window *window)
{
	kref_get(&window->refs);
	return window;
}

void weft_window_put(struct weft_window *window)
{
	if (window)
		kref_put(&window->refs, window_free);
}

bool weft_window_is_mapped(const struct weft_window *window)
{
	return window && atomic_read(&window->nr_files);
}

static struct weft_pane *find_pane(struct weft_window *window, pgoff_t first, unsigned long nr)
{
	struct weft_pane *pane;

	list_for_each_entry(pane, &window->panes, link) {
		if (first < pane->first + pane->nr_pages && pane->first < first + nr)
			return pane;
	}
	return NULL;
}

/* A fault that began before the panes changed has ended, since the change took the lock. */
static void unmap_pane(struct weft_window *window, const struct weft_pane *pane)
{
	unmap_mapping_range(&window->mapping, (loff_t)pane->first << PAGE_SHIFT,
			    (loff_t)pane->nr_pages << PAGE_SHIFT, 1);
}

int weft_window_show(struct weft_window *window, struct weft_pane *pane)
{
	bool overlaps;

	down_write(&window->lock);
	overlaps = find_pane(window, pane->first, pane->nr_pages);
	if (!overlaps)
		list_add(&pane->link, &window->panes);
	up_write(&window->lock);
	if (overlaps)
		return -EBUSY;
	unmap_pane(window, pane);
	return 0;
}

/* Faults wait until all have gone, so no writer has a blank head together with a real ring. */
void weft_window_hide(struct weft_window *window, struct weft_pane *panes, unsigned int nr_panes)
{
	struct weft_pane *pane;

	down_write(&window->lock);
	for (pane = panes; pane < panes + nr_panes; pane++) {
		if (!list_empty(&pane->link))
			unmap_pane(window, pane);
		list_del_init(&pane->link);
	}
	up_write(&window->lock);
}

static vm_fault_t window_fault(struct vm_fault *vmf)
{
	struct weft_window *window = vmf->vma->vm_file->private_data;
	struct weft_pane *pane;
	vm_fault_t result;
	unsigned long pfn;

	down_read(&window->lock);
	pane = find_pane(window, vmf->pgoff, 1);
	pfn = pane ? pane->pfn + (vmf->pgoff - pane->first) : page_to_pfn(window->blank);
	result = weft_insert_mixed(vmf->vma, vmf->address, pfn);
	up_read(&window->lock);
	return result;
}

static const struct vm_operations_struct window_vm_ops = {
	.fault = window_fault,
};

/*
 * mremap() does not grow a VM_PFNMAP, so this is a mixed map. VM_IO keeps get_user_pages() away,
 * whose pins would outlast a pane, and with it mlockall() and core dumps. remap_file_pages() comes
 * here too.
 */
static int file_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	vm_flags_mod(vma, VM_MIXEDMAP | VM_IO | VM_DONTDUMP, VM_EXEC | VM_MAYEXEC);
	vma->vm_ops = &window_vm_ops;
	return 0;
}

static int file_release(struct inode *inode, struct file *file)
{
	struct weft_window *window = file->private_data;

	atomic_dec(&window->nr_files);
	weft_window_put(window);
	return 0;
}

static const struct file_operations window_fops = {
	.owner = THIS_MODULE,
	.mmap = file_mmap,
	.release = file_release,
};

/* The mapping gets a file of its own, so that it does not count as a descriptor of the arena. */
int weft_window_mmap(struct weft_window *window, struct vm_area_struct *vma)
{
	struct file *file = anon_inode_getfile("[weft-window]", &window_fops, window, O_RDWR);
	int err;

	if (IS_ERR(file))
		return PTR_ERR(file);
	weft_window_get(window);
	atomic_inc(&window->nr_files);
	/* All such files have one inode, which lasts as long as the kernel. */
	WRITE_ONCE(window->mapping.host, file_inode(file));
	file->f_mapping = &window->mapping;

	err = file_mmap(file, vma);
	if (!err) {
		vma->vm_pgoff -= WEFT_REGION_OFFSET >> PAGE_SHIFT;
		vma_set_file(vma, file);
	}
	fput(file);
	return err;
}
