// SPDX-License-Identifier: GPL-2.0
/*
 * Hardware that QEMU lacks, so that the kernel's own code fires its own events: a clock for each
 * CPU, and a thermal zone that cools CPU 0. It is written for the thermal interface of Linux 6.1.
 *
 * "temperature" sets the zone's reading. "storm" runs a tasklet, and a timer's interrupt inside it.
 */
#include <linux/cpu_cooling.h>
#include <linux/cpufreq.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/thermal.h>

#define TRIP_MILLICELSIUS 70000
#define TASKLET_MS 30
#define TIMER_MS 80

static struct cpufreq_frequency_table frequencies[] = {
	{ .frequency = 1500000 },
	{ .frequency = 1000000 },
	{ .frequency = 600000 },
	{ .frequency = CPUFREQ_TABLE_END },
};

static DEFINE_PER_CPU(unsigned int, level);
static struct thermal_cooling_device *cooler;
static struct thermal_zone_device *zone;
static int temperature = 40000;

static int clock_init(struct cpufreq_policy *policy)
{
	policy->freq_table = frequencies;
	return 0;
}

static int clock_set(struct cpufreq_policy *policy, unsigned int index)
{
	per_cpu(level, policy->cpu) = index;
	return 0;
}

static unsigned int clock_get(unsigned int cpu)
{
	return frequencies[per_cpu(level, cpu)].frequency;
}

static struct cpufreq_driver clock_driver = {
	.name = "heat",
	.init = clock_init,
	.verify = cpufreq_generic_frequency_table_verify,
	.target_index = clock_set,
	.get = clock_get,
	.attr = cpufreq_generic_attr,
};

#ifdef CONFIG_CPU_FREQ_THERMAL
#define cooler_register cpufreq_cooling_register
#else
/* The kernel has its own device only where there is a device tree. */
static struct freq_qos_request limit;
static unsigned long cooling_state;

static int cooler_get_max(struct thermal_cooling_device *device, unsigned long *state)
{
	*state = ARRAY_SIZE(frequencies) - 2;
	return 0;
}

static int cooler_get(struct thermal_cooling_device *device, unsigned long *state)
{
	*state = cooling_state;
	return 0;
}

static int cooler_set(struct thermal_cooling_device *device, unsigned long state)
{
	cooling_state = state;
	return min(freq_qos_update_request(&limit, frequencies[state].frequency), 0);
}

static struct thermal_cooling_device *cooler_register(struct cpufreq_policy *policy)
{
	static const struct thermal_cooling_device_ops ops = { .get_max_state = cooler_get_max,
							       .get_cur_state = cooler_get,
							       .set_cur_state = cooler_set };

	freq_qos_add_request(&policy->constraints, &limit, FREQ_QOS_MAX, frequencies[0].frequency);
	return thermal_cooling_device_register("cpufreq-cpu0", NULL, &ops);
}
#endif

static int zone_bind(struct thermal_zone_device *to, struct thermal_cooling_device *device)
{
	return device != cooler ?
		       0 :
		       thermal_zone_bind_cooling_device(to, 0, device, THERMAL_NO_LIMIT,
							THERMAL_NO_LIMIT, THERMAL_WEIGHT_DEFAULT);
}

static int zone_read(struct thermal_zone_device *from, int *reading)
{
	*reading = temperature;
	return 0;
}

static int trip_kind(struct thermal_zone_device *of, int trip, enum thermal_trip_type *kind)
{
	*kind = THERMAL_TRIP_PASSIVE;
	return 0;
}

static int trip_temperature(struct thermal_zone_device *of, int trip, int *reading)
{
	*reading = TRIP_MILLICELSIUS;
	return 0;
}

static struct thermal_zone_device_ops zone_ops = {
	.bind = zone_bind,
	.get_temp = zone_read,
	.get_trip_type = trip_kind,
	.get_trip_temp = trip_temperature,
};

static int temperature_set(const char *text, const struct kernel_param *parameter)
{
	int err = kstrtoint(text, 10, &temperature);

	if (!err && zone)
		thermal_zone_device_update(zone, THERMAL_EVENT_TEMP_SAMPLE);
	return err;
}

static struct hrtimer timer;
static bool has_fired;

/* mdelay() counts loops, whose speed an emulator does not keep. */
static void spin(unsigned int ms)
{
	ktime_t end = ktime_add_ms(ktime_get(), ms);

	while (ktime_before(ktime_get(), end))
		cpu_relax();
}

static enum hrtimer_restart timer_spin(struct hrtimer *unused)
{
	spin(TIMER_MS);
	WRITE_ONCE(has_fired, true);
	return HRTIMER_NORESTART;
}

static void tasklet_spin(struct tasklet_struct *unused)
{
	has_fired = false;
	hrtimer_start(&timer, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
	while (!READ_ONCE(has_fired))
		cpu_relax();
	spin(TASKLET_MS);
}

static DECLARE_TASKLET(tasklet, tasklet_spin);

/* The tasklet runs in the writer's thread, as that enables softirqs again. */
static int storm_set(const char *text, const struct kernel_param *parameter)
{
	local_bh_disable();
	tasklet_schedule(&tasklet);
	local_bh_enable();
	return 0;
}

static const struct kernel_param_ops temperature_ops = { .set = temperature_set };
static const struct kernel_param_ops storm_ops = { .set = storm_set };
module_param_cb(temperature, &temperature_ops, NULL, 0200);
module_param_cb(storm, &storm_ops, NULL, 0200);

/* The module cannot be removed, and the guest ends if this fails. */
static int __init heat_init(void)
{
	int err = cpufreq_register_driver(&clock_driver);

	if (err)
		return err;
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer.function = timer_spin;
	cooler = cooler_register(cpufreq_cpu_get(0));
	if (IS_ERR(cooler))
		return PTR_ERR(cooler);
	zone = thermal_zone_device_register("soc", 1, 0, NULL, &zone_ops, NULL, 0, 0);
	return IS_ERR(zone) ? PTR_ERR(zone) : thermal_zone_device_enable(zone);
}
module_init(heat_init);

MODULE_DESCRIPTION("Clocks, a thermal zone and long interrupts for Weft's tests");
MODULE_LICENSE("GPL");
