#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Reports on real programs whose locks and blocks pass between processes.

load ../lib/common
load ../lib/program
load ../lib/report

# Functions that make locks, and force who waits for whom.
PRELUDE='
	static void *shared(const char *path) {
		int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
		ftruncate(fd, 4096);
		return mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | (path ? 0 : MAP_ANONYMOUS), fd, 0); }
	static void *mutex_in(void *area) {
		pthread_mutexattr_t kind;
		pthread_mutexattr_init(&kind);
		pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
		pthread_mutex_init(area, &kind);
		return area; }
	/* Returns once that thread is asleep in a futex. */
	static void await(int tid) {
		char path[64], text[16] = "";
		sprintf(path, "/proc/%d/syscall", tid);
		while (atoi(text) != SYS_futex) {
			int fd = open(path, O_RDONLY);
			usleep(1000); read(fd, text, sizeof(text) - 1); close(fd); } }'

# scene <SOURCE: builds "program" with those functions.
scene()
{
	program <<<"$PRELUDE $(cat)"
}

# left ROWS: what the program's own functions never free, as a JSON array of [count, bytes].
left()
{
	holds '[.unfreed[] | select(.site | test("^(main|leak|work)")) | [.count, .bytes]] | sort == $wanted' \
		--argjson wanted "$1"
}

@test "a mutex that two programs map at different addresses is one lock, and names its holder" {
	scene <<-'EOF'
		int main(int argc, char **argv) {
			void *lock = (argc > 1 ? shared(0) : 0, shared("file"));
			int child;
			if (argc > 1) return pthread_mutex_lock(lock) || pthread_mutex_unlock(lock);
			pthread_mutex_lock(mutex_in(lock));
			if (!(child = fork())) execl(*argv, *argv, "again", NULL);
			await(child); usleep(100000);
			pthread_mutex_unlock(lock); wait(0);
			printf("[%d, %d]\n", getpid(), child); }
	EOF
	for flags in --locks '--locks --flight'; do
		# shellcheck disable=SC2086
		record $flags -- ./program
		report
		holds '.locks | length == 1 and (.[0] | .count == 1 and .max_ns >= 100e6 and
			[.max_holder.tid, .max_waiter.tid] == $out)' --argjson out "$(<out)"
	done
}

@test "locks that only have one address in two processes are not one lock" {
	scene <<-'EOF'
		static pthread_mutex_t own;
		int main(void) {
			int gate[2]; char byte;
			void *lock;
			pipe(gate);
			if (!fork()) {
				read(gate[0], &byte, 1);
				return pthread_mutex_lock(&own) || pthread_mutex_lock(mutex_in(shared(0))); }
			pthread_mutex_lock(&own); pthread_mutex_lock(lock = mutex_in(shared(0)));
			write(gate[1], "", 1); wait(0);
			pthread_mutex_unlock(&own); pthread_mutex_unlock(lock); }
	EOF
	record --locks -- ./program
	report
	holds '.locks == [] and .deadlocks == []'
}

@test "a writer that waits for the last of 200 readers names that one" {
	scene <<-'EOF'
		static pthread_rwlock_t table_lock;
		static sem_t inside, leave;
		static void *reader(void *last) {
			pthread_rwlock_rdlock(&table_lock); sem_post(&inside);
			if (last) { sem_wait(last); await(getpid()); usleep(100000); printf("%d\n", gettid()); }
			else sem_wait(&leave);
			pthread_rwlock_unlock(&table_lock); }
		int main(void) {
			static sem_t alone;
			pthread_t threads[200];
			for (int i = 0; i < 200; i++) { pthread_create(&threads[i], 0, reader, i == 199 ? &alone : 0); sem_wait(&inside); }
			for (int i = 0; i < 199; i++) sem_post(&leave);
			for (int i = 0; i < 199; i++) pthread_join(threads[i], 0);
			sem_post(&alone);
			pthread_rwlock_wrlock(&table_lock); pthread_join(threads[199], 0); }
	EOF
	record --locks -- ./program
	report
	holds '.locks | length == 1 and (.[0] | .name == "table_lock" and .max_ns >= 100e6 and .max_holder.tid == $out)' \
		--argjson out "$(<out)"
}

@test "a deadlock between two processes is named, and its waits count" {
	scene <<-'EOF'
		static int cross(void *first, void *second, int *ready) {
			int child = fork();
			if (child) return child;
			pthread_mutex_lock(first);
			__atomic_add_fetch(ready, 1, __ATOMIC_SEQ_CST);
			while (__atomic_load_n(ready, __ATOMIC_SEQ_CST) < 2) usleep(1000);
			pthread_mutex_lock(second); }
		int main(void) {
			void *a = mutex_in(shared(0)), *b = mutex_in(shared(0)), *ready = shared(0);
			int one = cross(a, b, ready), other = cross(b, a, ready);
			await(one); await(other);
			kill(one, SIGKILL); kill(other, SIGKILL);
			printf("[%d, %d]\n", one, other); }
	EOF
	record --locks -- ./program
	report
	holds '(.deadlocks | length == 1) and ([.deadlocks[0].cycle[].thread.tid] | sort) == ($out | sort) and
		all(.deadlocks[0].cycle[]; .holder.tid != .thread.tid) and [.locks[].open] == [1, 1]' --argjson out "$(<out)"
}

@test "a cycle through a condition's mutex is a deadlock, and one through a time-out is none" {
	scene <<-'EOF'
		pthread_mutex_t outer, inner;
		pthread_cond_t cond;
		int tids[2];
		static void arrive(int who) { __atomic_store_n(&tids[who], gettid(), __ATOMIC_SEQ_CST); }
		static int arrived(int who) {
			while (!__atomic_load_n(&tids[who], __ATOMIC_SEQ_CST)) usleep(1000);
			return tids[who]; }
		static void *first(void *how) {
			pthread_mutex_lock(&outer);
			if (*(char *)how == 'c') {
				pthread_mutex_lock(&inner); arrive(0);
				pthread_cond_wait(&cond, &inner); }
			arrive(0); arrived(1);
			if (*(char *)how == 'p') pthread_mutex_timedlock(&inner, &(struct timespec){ 0 });
			if (*(char *)how == 't') pthread_mutex_timedlock(&inner, &(struct timespec){ time(0) + 1000 });
			pthread_mutex_lock(&inner); }
		static void *second(void *how) {
			arrived(0); pthread_mutex_lock(&inner); arrive(1);
			pthread_mutex_lock(&outer); }
		int main(int argc, char **argv) {
			pthread_t thread;
			pthread_create(&thread, 0, first, argv[1]);
			pthread_create(&thread, 0, second, 0);
			await(arrived(1)); await(arrived(0));
			printf("[%d, %d]\n", tids[0], tids[1]); }
	EOF
	record --locks -- ./program condition
	report
	holds '[.deadlocks[].cycle[] | [.thread.tid, .lock, .holder.tid, .in_condition]] | sort ==
		([[$out[0], "inner", $out[1], true], [$out[1], "outer", $out[0], null]] | sort)' --argjson out "$(<out)"
	weft report trace | grep 'could not return from pthread_cond_wait without lock inner, held by'
	record --locks -- ./program timed
	report
	holds '.deadlocks == [] and [.locks[].open] == [1, 1]'
	record --locks -- ./program 'plain after a time-out'
	report
	holds '[.deadlocks[].cycle[].lock] | sort == ["inner", "outer"]'
}

@test "a child that waits for a mutex which it inherited locked waits for its parent's thread" {
	scene <<-'EOF'
		static pthread_mutex_t own, other;
		static void *witness(void *unused) { await(getpid()); usleep(100000); pthread_mutex_trylock(&other); _exit(0); }
		int main(void) {
			pthread_t thread;
			int child;
			pthread_mutex_lock(&own);
			if (!(child = fork())) { pthread_create(&thread, 0, witness, 0); pthread_mutex_lock(&own); }
			wait(0);
			pthread_mutex_unlock(&own);
			printf("[%d, %d]\n", getpid(), child); }
	EOF
	record --locks -- ./program
	report
	holds '.locks | length == 1 and (.[0] | .open == 1 and .max_ns >= 100e6 and
		[.max_holder.tid, .max_waiter.tid] == $out)' --argjson out "$(<out)"
}

@test "a shared mutex is one lock across pid namespaces, and in a snapshot that lacks its first use" {
	need_user_namespaces
	scene <<-'EOF'
		int main(void) {
			void *lock = mutex_in(shared(0));
			int child;
			unshare(CLONE_NEWUSER | CLONE_NEWPID);
			pthread_mutex_lock(lock); pthread_mutex_unlock(lock);
			if (!(child = fork())) {
				prctl(PR_SET_NAME, "inside");
				for (int i = 0; i < 50000; i++) { pthread_mutex_lock(lock); pthread_mutex_unlock(lock); }
				((volatile int *)lock)[100] = 1;
				while (!((volatile int *)lock)[101]) usleep(1000);
				return pthread_mutex_lock(lock) || pthread_mutex_unlock(lock); }
			while (!((volatile int *)lock)[100]) usleep(1000);
			prctl(PR_SET_NAME, "outside");
			pthread_mutex_lock(lock); ((volatile int *)lock)[101] = 1;
			await(child); usleep(100000);
			pthread_mutex_unlock(lock); wait(0); }
	EOF
	for flags in --locks '--locks --flight --buffer-size 64k'; do
		# shellcheck disable=SC2086
		record $flags -- ./program
		report
		holds '.locks | length == 1 and (.[0] | .count == 1 and .max_ns >= 100e6 and
			.max_holder.name == "outside" and .max_waiter.name == "inside")'
	done
}

@test "a thread holds its mutex again after a wait that timed out" {
	scene <<-'EOF'
		static pthread_mutex_t own; static pthread_cond_t cond; static volatile int waiter;
		static void *work(void *unused) { waiter = gettid(); pthread_mutex_lock(&own); pthread_mutex_unlock(&own); }
		int main(void) {
			pthread_t thread;
			pthread_mutex_lock(&own);
			pthread_cond_timedwait(&cond, &own, &(struct timespec){ 0 });
			pthread_create(&thread, 0, work, 0);
			while (!waiter) usleep(1000);
			await(waiter); pthread_mutex_unlock(&own); pthread_join(thread, 0); }
	EOF
	record --locks -- ./program
	report
	holds '.locks | length == 1 and (.[0].max_taken_at | test("^main"))'
}

@test "a mutex that another thread has unlocked is free" {
	scene <<-'EOF'
		static pthread_mutex_t own;
		static void run(void *function) { pthread_t thread; pthread_create(&thread, 0, function, &own); pthread_join(thread, 0); }
		int main(void) { pthread_mutex_lock(&own); run(pthread_mutex_unlock); run(pthread_mutex_lock); }
	EOF
	record --locks -- ./program
	report
	holds '.locks == []'
}

@test "a block is counted once through fork, and a child's free does not mend its parent's leak" {
	program <<-'EOF'
		int main(void) {
			void *leaked = malloc(4001);
			void *freed = malloc(4002);
			for (int i = 0; i < 3; i++) if (!fork()) { free(leaked); return !malloc(4003); }
			while (wait(0) > 0);
			free(freed); }
	EOF
	record --malloc -- ./program
	report
	left '[[1, 4001], [3, 12009]]'
}

@test "a daemon frees what it inherited" {
	program <<-'EOF'
		int main(void) {
			void *freed = malloc(4001);
			void *leaked = malloc(4002);
			daemon(1, 1);
			daemon(1, 1);
			free(freed); }
	EOF
	record --malloc -- ./program
	report
	left '[[1, 4002]]'
}

@test "exec releases a process's blocks, but not those of the parent of a vfork" {
	program <<-'EOF'
		int main(int argc, char **argv) {
			if (argc > 1) return *argv[1] == 'l' && !malloc(4003);
			if (!fork()) { malloc(4001); execl(*argv, *argv, "leak", NULL); }
			malloc(4002);
			if (!vfork()) execl(*argv, *argv, "quiet", NULL);
			while (wait(0) > 0); }
	EOF
	record --malloc -- ./program
	report
	left '[[1, 4002], [1, 4003]]'
}

@test "a process with the pid and the addresses of another frees nothing of that one's" {
	need_user_namespaces
	program <<-'EOF'
		int main(int argc, char **argv) {
			void *block = malloc(4001);
			if (*argv[1] == 'f') free(block);
			_exit(0); }
	EOF
	record --malloc -- setarch -R sh -c 'unshare -rpf ./program leak; unshare -rpf ./program free'
	report
	left '[[1, 4001]]'

	# The kernel gives a process's start in ticks of 10 ms.
	record --malloc -- setarch -R unshare -rpf --mount-proc sh -c \
		'for deed in leak free; do sleep 0.02; echo 99 >/proc/sys/kernel/ns_last_pid; ./program $deed; done'
	[ "$(trace_text trace | grep -c 'vpid = 100,.*size = 4001,')" -eq 2 ]
	report
	left '[[1, 4001]]'
}

@test "a leak from new is put down to its caller under each allocator" {
	c++ -g -c -o app.o -xc++ - <<-'EOF'
		struct alignas(64) wide { char bytes[4160]; };
		void leak() { for (int i = 0; i < 10; i++) new char[4001]; }
		int main() { leak(); delete[] new char[4002]; delete new wide; new wide; }
	EOF
	for allocator in -lc -l:libjemalloc.so.2 -l:libtcmalloc_minimal.so.4 -l:libmimalloc.so.2 -fsanitize=address; do
		c++ -o app app.o -Wl,--no-as-needed "$allocator"
		ASAN_OPTIONS=detect_leaks=0 record --malloc -- ./app
		report
		left '[[1, 4160], [10, 40010]]'
		holds 'any(.unfreed[]; .count == 10 and (.site | test("^leak")))'
	done
}

@test "blocks that threads move with realloc are all accounted for" {
	program <<-'EOF'
		static void *work(void *unused) {
			for (int i = 0; i < 5000; i++) {
				void *block = malloc(4001);
				malloc(4002);
				free(realloc(block, 9000)); } }
		int main(void) {
			pthread_t threads[4];
			for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
			for (int i = 0; i < 4; i++) pthread_join(threads[i], 0); }
	EOF
	MALLOC_ARENA_MAX=1 record --malloc -- ./program
	report
	left '[[20000, 80040000]]'
}

@test "an address may be used many times before the realloc that released it is recorded" {
	# This comes between the helper and libc, and lets another thread run after the real call.
	cc -w -shared -fPIC -o below.so -include{semaphore,stddef}.h -xc - <<-'EOF'
		sem_t moved, used;
		void *__libc_realloc(void *, size_t);
		void *realloc(void *old, size_t size) { old = __libc_realloc(old, size); sem_post(&moved); sem_wait(&used); return old; }
	EOF
	program ./below.so <<-'EOF'
		extern sem_t moved, used;
		static void *old;
		static void *work(void *unused) {
			free(malloc(1)); sem_post(&used); sem_wait(&moved);
			for (int i = 0; i < 3; i++) free(malloc(4001));
			dprintf(1, "%d\n", malloc(4001) == old);
			sem_post(&used); }
		int main(void) {
			pthread_t thread;
			pthread_create(&thread, 0, work, 0); sem_wait(&used);
			old = malloc(4001);
			void *fence = malloc(4001);
			free(realloc(old, 9000)); free(fence); pthread_join(thread, 0); }
	EOF
	MALLOC_ARENA_MAX=1 record --malloc -- ./program
	[ "$(<out)" = 1 ]
	report
	left '[[1, 4001]]'
}
