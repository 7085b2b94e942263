// Threads, time, memory and Ctrl-C on Linux and macOS.
#ifndef _WIN32
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>

#define EXPORTED

typedef pthread_t Thread;
typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;

// The signal that makes a thread consider leaving its kernel. Few programs use it, and by default it is ignored.
enum { POKE = SIGURG };

static Thread main_thread;
// For each thread, where to jump to while it runs a kernel's code, and else NULL.
static pthread_key_t escapes;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void sleep_for(int nanoseconds) { nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL); }

static void* allocate_aligned(size_t size) { return aligned_alloc(CACHE_LINE, size); }
static void free_aligned(void* memory) { free(memory); }

static void init_lock(Lock* lock) { pthread_mutex_init(lock, NULL); }
static void acquire(Lock* lock) { pthread_mutex_lock(lock); }
static int try_acquire(Lock* lock) { return !pthread_mutex_trylock(lock); }
static void release(Lock* lock) { pthread_mutex_unlock(lock); }

static void init_condition(Condition* condition) { pthread_cond_init(condition, NULL); }
static void wake_all(Condition* condition) { pthread_cond_broadcast(condition); }
static void wait_on(Condition* condition, Lock* lock) { pthread_cond_wait(condition, lock); }

static int is_woken_within(Condition* condition, Lock* lock, int nanoseconds) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += nanoseconds;
  until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
  return !pthread_cond_timedwait(condition, lock, &until);
}

static int start_thread(Thread* thread, void* (*work)(void*)) {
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

static int is_main(void) { return pthread_equal(pthread_self(), main_thread); }

static int run_groups(const Kernel* kernel, const void* launch, int64_t first, int64_t stop, void* scratch) {
  sigjmp_buf escape;
  if (sigsetjmp(escape, 0)) return 0;
  pthread_setspecific(escapes, &escape);
  kernel->run(launch, first, stop, scratch);
  pthread_setspecific(escapes, NULL);
  return 1;
}

static int should_stop(void) {
  int gil = watch.python.take_gil(), stop = 0;
  if (watch.python.take_interrupt()) watch.presses++, stop = presses_suffice();
  watch.python.release_gil(gil);
  return stop;
}

// Asking took Python's note of the signal away. With it back, the program's handler runs as the launch returns.
static void pass_on_interrupt(void) { watch.python.set_interrupt(); }

static void on_poke(int unused) {
  sigjmp_buf* escape = pthread_getspecific(escapes);
  if (!escape) return;
  int error = errno;
  // Another poke may come while this one waits for the GIL.
  pthread_setspecific(escapes, NULL);
  if (is_main() ? should_stop() : watch.stopping) siglongjmp(*escape, 1);
  pthread_setspecific(escapes, escape);
  errno = error;
}

// A program that handles the signal itself keeps it.
static void interrupt(Thread* thread) {
  struct sigaction present, ours = {.sa_handler = on_poke, .sa_flags = SA_RESTART | SA_NODEFER};
  sigaction(POKE, NULL, &present);
  if (present.sa_handler == SIG_DFL || present.sa_handler == SIG_IGN) sigaction(POKE, &ours, NULL);
  else if (present.sa_handler != on_poke) return;
  pthread_kill(*thread, POKE);
}

// Python tells only the main thread of a signal, so that thread decides, in the handler.
static void check_main(int64_t launch) { interrupt(&main_thread); }

static void become_main(void) { main_thread = pthread_self(); }

static void start_system(uintptr_t main_identifier, void (*after_fork)(void)) {
  main_thread = (Thread)main_identifier;
  pthread_key_create(&escapes, NULL);
  pthread_atfork(NULL, NULL, become_main);
  pthread_atfork(NULL, NULL, after_fork);
}
#endif
