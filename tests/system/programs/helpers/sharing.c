// SPDX-License-Identifier: MIT
/* Scenes with locks in shared memory. A lock is taken once for each line that a scene prints. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define AREA_BYTES (1 << 20)
#define RWLOCK_OFFSET 70000
#define NR_NESTED 100

static void *must(void *area)
{
	if (area == MAP_FAILED) {
		perror("sharing");
		exit(1);
	}
	return area;
}

static char *map(void *where, int flags, int fd, off_t offset)
{
	return must(mmap(where, AREA_BYTES, PROT_READ | PROT_WRITE,
			 flags | (where ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0), fd,
			 offset));
}

static void mutex_make(void *mutex, int shared, int type, int robust)
{
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, shared);
	pthread_mutexattr_settype(&kind, type);
	pthread_mutexattr_setrobust(&kind, robust);
	pthread_mutex_init(mutex, &kind);
}

static char *furnish(char *area)
{
	pthread_rwlockattr_t kind;

	mutex_make(area, PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED);
	pthread_rwlockattr_init(&kind);
	pthread_rwlockattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_rwlock_init((void *)(area + RWLOCK_OFFSET), &kind);
	return area;
}

/* Equal names are one lock, and "private" is none that another process could have. */
static void take(void *mutex, const char *name)
{
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
	dprintf(STDOUT_FILENO, "%s\n", name);
}

static void use(char *area, const char *name)
{
	take(area, name);
	dprintf(STDOUT_FILENO, "%s-rwlock\n", name);
	pthread_rwlock_rdlock((void *)(area + RWLOCK_OFFSET));
	pthread_rwlock_unlock((void *)(area + RWLOCK_OFFSET));
}

static void use_privately(void *area, int robust)
{
	mutex_make(area, PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_NORMAL, robust);
	take(area, "private");
}

static int in_child(void)
{
	return !fork() || wait(NULL) < 0;
}

static int file_make(const char *name)
{
	int fd = open(name, O_RDWR | O_CREAT, 0600);

	return ftruncate(fd, 2 * AREA_BYTES) ? -1 : fd;
}

static void kinds(void)
{
	char *first = furnish(map(NULL, MAP_SHARED, -1, 0)), *second, *attached, name[32];
	int file = file_make("file"), segment = shmget(IPC_PRIVATE, AREA_BYTES, 0600), posix;

	snprintf(name, sizeof(name), "/weft-test-%d", getpid());
	posix = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	shm_unlink(name);
	attached = must(shmat(segment, NULL, 0));
	shmctl(segment, IPC_RMID, NULL);
	if (ftruncate(posix, AREA_BYTES))
		exit(1);
	second = furnish(map(NULL, MAP_SHARED, -1, 0));
	use(first, "first");
	use(second, "second");
	use(furnish(attached), "segment");
	use(furnish(map(NULL, MAP_SHARED, posix, 0)), "posix");
	use(furnish(map(NULL, MAP_SHARED, file, 0)), "file");
	use(furnish(map(NULL, MAP_SHARED, file, AREA_BYTES)), "file-further");
	if (in_child()) {
		use(second, "second");
		use(first, "first");
		use(must(shmat(segment, NULL, 0)), "segment");
		use(map(NULL, MAP_SHARED, posix, 0), "posix");
		use(map(NULL, MAP_SHARED, file, AREA_BYTES), "file-further");
		execl("/proc/self/exe", "sharing", "file", NULL);
	}
	take(map(NULL, MAP_PRIVATE, file, 0), "private");
	use_privately(malloc(sizeof(pthread_mutex_t)), PTHREAD_MUTEX_ROBUST);
}

static void file(void)
{
	use(map(NULL, MAP_SHARED, file_make("file"), 0), "file");
}

/* One address is many locks in turn. */
static void reuse(void)
{
	int fd = file_make("file"), segment = shmget(IPC_PRIVATE, AREA_BYTES, 0600);
	char *area = furnish(map(NULL, MAP_SHARED, fd, 0)), *other = must(shmat(segment, NULL, 0));

	shmctl(segment, IPC_RMID, NULL);
	use(area, "file");
	munmap(area, AREA_BYTES);
	use(furnish(map(area, MAP_SHARED, -1, 0)), "anonymous");
	use_privately(map(area, MAP_PRIVATE, -1, 0), PTHREAD_MUTEX_STALLED);
	use_privately(area, PTHREAD_MUTEX_ROBUST);
	use(map(area, MAP_SHARED, fd, 0), "file");
	use(furnish(other), "segment");
	use(must(shmat(segment, area, SHM_REMAP)), "segment");
	shmdt(area);
	use_privately(map(area, MAP_PRIVATE, -1, 0), PTHREAD_MUTEX_STALLED);
	other = map(NULL, MAP_SHARED, fd, 0);
	use(other, "file");
	use(must(mremap(other, AREA_BYTES, AREA_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, area)),
	    "file");
	use_privately(map(other, MAP_PRIVATE, -1, 0), PTHREAD_MUTEX_STALLED);
}

static void many(void)
{
	pthread_mutex_t *mutexes = (void *)map(NULL, MAP_SHARED, -1, 0);
	char name[32];

	for (size_t i = 0; i < 2 * (AREA_BYTES / sizeof(pthread_mutex_t)); i++) {
		size_t index = i % (AREA_BYTES / sizeof(pthread_mutex_t));

		snprintf(name, sizeof(name), "%zu", index);
		mutex_make(&mutexes[index], PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_NORMAL,
			   PTHREAD_MUTEX_STALLED);
		take(&mutexes[index], name);
	}
}

/* Takes the lock as often as each line of the input says. */
static void obey(void)
{
	char *area = furnish(map(NULL, MAP_SHARED, -1, 0)), line[32];

	while (fgets(line, sizeof(line), stdin)) {
		for (long count = strtol(line, NULL, 10); count > 1; count--) {
			pthread_mutex_lock((void *)area);
			pthread_mutex_unlock((void *)area);
		}
		take(area, "area");
	}
}

/* Holds many locks of each type at once, and releases the oldest first. */
static void nested(void)
{
	static const int types[] = { PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE,
				     PTHREAD_MUTEX_ERRORCHECK };
	static pthread_mutex_t mutexes[NR_NESTED];

	for (int i = 0; i < NR_NESTED; i++) {
		mutex_make(&mutexes[i], PTHREAD_PROCESS_PRIVATE, types[i % 3],
			   i % 2 ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED);
		pthread_mutex_lock(&mutexes[i]);
	}
	for (int i = 0; i < NR_NESTED; i++)
		pthread_mutex_unlock(&mutexes[i]);
	printf("%d\n", pthread_mutex_unlock(&mutexes[2]));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { { "kinds", kinds }, { "file", file }, { "reuse", reuse },
		       { "many", many },   { "obey", obey }, { "nested", nested } };

	for (size_t i = 0; argc == 2 && i < sizeof(scenes) / sizeof(scenes[0]); i++) {
		if (!strcmp(argv[1], scenes[i].name)) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}
