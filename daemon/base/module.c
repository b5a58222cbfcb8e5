// SPDX-License-Identifier: MIT
#include "daemon/base/module.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/base/kernel-limits.h"
#include "daemon/base/util.h"

uint64_t module_probes(void)
{
	AUTO_CLOSE int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	uint64_t probes = 0;

	return fd < 0 || ioctl(fd, WEFT_IOC_PROBES, &probes) ? 0 : probes;
}

const char *module_cure(void)
{
	const char *demand = kernel_signature_demand();
	static char text[256];

	if (!demand)
		return "Build it with \"make module\", and load it with \"insmod weft.ko\".";
	snprintf(
		text, sizeof(text),
		"Under %s the kernel takes only signed modules. Sign weft.ko and enrol the key; see " SIGNING_PAGE
		".",
		demand);
	return text;
}

const char *module_trouble(int error_number)
{
	if (error_number == ENOENT || error_number == ENODEV || error_number == ENXIO)
		return "the weft module is not loaded";
	if (error_number == EACCES || error_number == EPERM)
		return "this user may not open " WEFT_DEVICE_PATH;
	if (error_number == EDQUOT)
		return "this user is past the module's quota";
	return WEFT_DEVICE_PATH " does not work; the module may be of another release";
}
