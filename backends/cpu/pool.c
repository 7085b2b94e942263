// Spreads a launch's groups over threads that last as long as the process. The calling thread works too.
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
  void (*run)(const void* launch, int64_t first, int64_t stop, void* scratch);
  int64_t scratch_bytes;
  // Nanoseconds that a group took last time, or 0.
  _Atomic int64_t cost;
} Kernel;

// Sharing out less work than this costs more than it saves.
enum { WORTH_SHARING_NS = 20000, SPIN_NS = 100000, STACK_BYTES = 8 << 20 };
// What a launch returns.
enum { DONE, NO_MEMORY, INTERRUPTED };

static struct {
  pthread_mutex_t turn, lock;
  pthread_cond_t started, finished;
  int wanted, running, worker_count;
  pthread_t* workers;
  const Kernel* kernel;
  const void* launch;
  int64_t groups;
  // Odd while a launch is open for workers to join.
  _Atomic int64_t epoch;
  // Whether the open launch has been interrupted.
  _Atomic int stopping;
  _Alignas(64) _Atomic int64_t next;
  _Alignas(64) _Atomic int inside;
} pool;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Ctrl-C. Python only notes the signal, and acts on it at its next instruction, which an endless kernel never reaches.
// So a watchdog thread sends POKE to the main thread while one launch lasts long, and the handler asks Python. A kernel
// holds no lock and owns nothing, so it can be left by a jump from anywhere, and needs no checks of its own.

// Few programs use this signal, and by default it is ignored. A launch that is shorter than a tick always finishes.
enum { POKE = SIGURG, TICK_NS = 300000000, WORKERS_TICK_NS = 20000000 };

// What is needed of Python's C API. Calling `get_handler` gives the program's handler of SIGINT.
typedef struct {
  int (*take_gil)(void);
  void (*release_gil)(int);
  int (*take_interrupt)(void);
  void (*set_interrupt)(void);
  void* (*call)(void*);
  void (*release)(void*);
  void *get_handler, *default_handler;
} Python;

static struct {
  Python python;
  pthread_t main;
  int started, presses;
  // Odd while the main thread is in a launch.
  _Atomic int64_t launches;
  // For each thread, where to jump to while it runs a kernel's code, and else NULL.
  pthread_key_t escape;
} watch;

static int is_main(void) { return pthread_equal(pthread_self(), watch.main); }

// A program with its own handler may mean to finish the step and save it, so it takes a second Ctrl-C to stop that one.
static int should_stop(void) {
  const Python* python = &watch.python;
  int gil = python->take_gil(), stop = 0;
  if (python->take_interrupt()) {
    void* handler = python->call(python->get_handler);
    stop = ++watch.presses > 1 || handler == python->default_handler;
    python->release(handler);
  }
  python->release_gil(gil);
  return stop;
}

static void on_poke(int unused) {
  sigjmp_buf* escape = pthread_getspecific(watch.escape);
  if (!escape) return;
  int error = errno;
  // Another poke may come while this one waits for the GIL.
  pthread_setspecific(watch.escape, NULL);
  if (is_main() ? should_stop() : pool.stopping) siglongjmp(*escape, 1);
  pthread_setspecific(watch.escape, escape);
  errno = error;
}

// A program that handles the signal itself keeps it.
static void poke(pthread_t thread) {
  struct sigaction present, ours = {.sa_handler = on_poke, .sa_flags = SA_RESTART | SA_NODEFER};
  sigaction(POKE, NULL, &present);
  if (present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN) sigaction(POKE, &ours, NULL);
  else if (present.sa_handler != on_poke) return;
  pthread_kill(thread, POKE);
}

static void* watchdog(void* unused) {
  for (;;) {
    int64_t before = watch.launches;
    nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
    if (before & 1 && watch.launches == before) poke(watch.main);
  }
  return unused;
}

// Runs some groups. Returns 0 if it was interrupted.
static int run_groups(const Kernel* kernel, const void* launch, int64_t first, int64_t stop, void* scratch) {
  sigjmp_buf escape;
  if (sigsetjmp(escape, 0)) return 0;
  pthread_setspecific(watch.escape, &escape);
  kernel->run(launch, first, stop, scratch);
  pthread_setspecific(watch.escape, NULL);
  return 1;
}

static void* scratch_for(const Kernel* kernel) {
  return kernel->scratch_bytes ? aligned_alloc(64, (kernel->scratch_bytes + 63) / 64 * 64) : NULL;
}

// Each share is a fraction of what is left, so that all threads end together even if groups differ in cost.
static int64_t take_shares(void* scratch) {
  for (int64_t done = 0;;) {
    int64_t left = pool.groups - atomic_load_explicit(&pool.next, memory_order_relaxed);
    int64_t share = left > 0 ? 1 + left / (4 * pool.wanted) : 1, first = atomic_fetch_add(&pool.next, share);
    if (first >= pool.groups || pool.stopping) return done;
    int64_t stop = first + share < pool.groups ? first + share : pool.groups;
    if (!run_groups(pool.kernel, pool.launch, first, stop, scratch)) pool.stopping = 1;
    done += stop - first;
  }
}

static void* worker(void* unused) {
  for (int64_t seen = 0;;) {
    for (int64_t start = now(); pool.epoch == seen && now() - start < SPIN_NS;) {}
    pthread_mutex_lock(&pool.lock);
    while (pool.epoch == seen) pthread_cond_wait(&pool.started, &pool.lock);
    seen = pool.epoch;
    pool.inside += seen & 1;
    pthread_mutex_unlock(&pool.lock);
    if (!(seen & 1)) continue;
    void* scratch = scratch_for(pool.kernel);
    if (scratch || !pool.kernel->scratch_bytes) take_shares(scratch);
    free(scratch);
    pthread_mutex_lock(&pool.lock);
    if (!--pool.inside) pthread_cond_signal(&pool.finished);
    pthread_mutex_unlock(&pool.lock);
  }
  return unused;
}

static int start_thread(pthread_t* thread, void* (*work)(void*)) {
  // Other signals are for the program's own threads.
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, POKE);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  int started = !pthread_create(thread, &attributes, work, NULL);
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return started;
}

static void start_workers(void) {
  pthread_t* next = pool.workers;
  for (; pool.running < pool.wanted; pool.running++) next += start_thread(next, worker);
  pool.worker_count = next - pool.workers;
}

// With the pool's lock. The groups that never end may all be the workers'.
static void wait_for_workers(int64_t began) {
  while (pool.inside) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += WORKERS_TICK_NS;
    until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
    if (!pthread_cond_timedwait(&pool.finished, &pool.lock, &until)) continue;
    pthread_mutex_unlock(&pool.lock);
    if (!pool.stopping && is_main() && now() - began > TICK_NS) pool.stopping = should_stop();
    for (int k = 0; pool.stopping && k < pool.worker_count; k++) poke(pool.workers[k]);
    pthread_mutex_lock(&pool.lock);
  }
}

static void note_cost(Kernel* kernel, int64_t start, int64_t groups) {
  if (groups) kernel->cost = 1 + (now() - start) / groups;
}

static int share_out(Kernel* kernel, const void* launch, int64_t first, int64_t groups, void* scratch) {
  if (pool.running < pool.wanted) start_workers();
  pthread_mutex_lock(&pool.lock);
  pool.kernel = kernel, pool.launch = launch, pool.groups = groups, pool.next = first, pool.stopping = 0;
  pool.epoch++;
  pthread_cond_broadcast(&pool.started);
  pthread_mutex_unlock(&pool.lock);
  // Without the time to wake the workers and wait for them, which would keep a small launch shared for good.
  int64_t began = now();
  note_cost(kernel, began, take_shares(scratch));
  for (int64_t start = now(); pool.inside && now() - start < SPIN_NS;) {}
  pthread_mutex_lock(&pool.lock);
  pool.epoch++;
  wait_for_workers(began);
  pthread_mutex_unlock(&pool.lock);
  return pool.stopping ? INTERRUPTED : DONE;
}

static int run_launch(Kernel* kernel, const int64_t* launch, void* scratch) {
  int64_t groups = launch[0] * launch[1] * launch[2], cost = kernel->cost, start = now(), done = 0;
  int small = !cost || groups < WORTH_SHARING_NS / cost;
  // Even a launch that looks small watches the clock: its threads may have more to do this time.
  for (; done < groups; small = now() - start < WORTH_SHARING_NS) {
    // If another of the program's threads has the pool, this one goes on alone.
    if (!small && groups - done > 1 && pool.wanted > 1 && !pthread_mutex_trylock(&pool.turn)) {
      int status = share_out(kernel, launch, done, groups, scratch);
      pthread_mutex_unlock(&pool.turn);
      return status;
    }
    int64_t stop = 2 * done + 1 < groups ? 2 * done + 1 : groups;
    if (!run_groups(kernel, launch, done, stop, scratch)) return INTERRUPTED;
    done = stop;
  }
  note_cost(kernel, start, done);
  return DONE;
}

// Only the main thread writes the count, so it needs no locked instruction.
static void count_launch(void) { atomic_store_explicit(&watch.launches, watch.launches + 1, memory_order_relaxed); }

static int run_watched(Kernel* kernel, const int64_t* launch, void* scratch) {
  if (!watch.started) watch.started = start_thread(&(pthread_t){0}, watchdog);
  watch.presses = 0;
  count_launch();
  int status = run_launch(kernel, launch, scratch);
  count_launch();
  // Asking took Python's note of the signal away. With it back, the program's handler runs as this returns.
  if (watch.presses) watch.python.set_interrupt();
  return status;
}

// A launch starts with its three counts of groups.
int accel_launch(Kernel* kernel, const int64_t* launch) {
  void* scratch = scratch_for(kernel);
  if (kernel->scratch_bytes && !scratch) return NO_MEMORY;
  int status = (is_main() ? run_watched : run_launch)(kernel, launch, scratch);
  free(scratch);
  return status;
}

// A forked child has none of the threads, and starts its own. Its main thread is the one that forked.
static void reset(void) {
  pthread_mutex_init(&pool.turn, NULL), pthread_mutex_init(&pool.lock, NULL);
  pthread_cond_init(&pool.started, NULL), pthread_cond_init(&pool.finished, NULL);
  pool.running = 1, pool.epoch = 0, pool.inside = 0;
  watch.main = pthread_self(), watch.started = 0, watch.launches = 0;
}

void accel_start(int threads, pthread_t main_thread, const Python* python) {
  pool.wanted = threads, pool.workers = calloc(threads, sizeof(pthread_t));
  reset();
  watch.main = main_thread, watch.python = *python;
  pthread_key_create(&watch.escape, NULL);
  pthread_atfork(NULL, NULL, reset);
}
