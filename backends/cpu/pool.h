// What the pool and the code for each operating system share. The loader joins this file, posix.c, windows.c and pool.c
// into one source, so that the cache key covers them all.
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  void (*run)(const void* launch, int64_t first, int64_t stop, void* scratch);
  int64_t scratch_bytes;
  // Nanoseconds that a group took last time, or 0.
  _Atomic int64_t cost;
} Kernel;

enum { STACK_BYTES = 8 << 20, CACHE_LINE = 64 };

// Ctrl-C. Python only notes the signal, and acts on it at its next instruction, which an endless kernel never reaches.
// So a watchdog thread checks on the main thread while one launch lasts long. A kernel holds no lock and owns nothing,
// so it can be left by a jump from anywhere, and needs no checks of its own.

// A launch that is shorter than a tick always finishes.
enum { TICK_NS = 300000000, WORKERS_TICK_NS = 20000000 };

// What is needed of Python's C API. Calling `get_handler` gives the program's handler of SIGINT.
typedef struct {
  int (*take_gil)(void);
  void (*release_gil)(int);
  int (*take_interrupt)(void);
  void (*set_interrupt)(void);
  void* (*call)(void*);
  void (*release)(void*);
  void *get_handler, *default_handler, *ignoring_handler;
} Python;

static struct {
  Python python;
  int started;
  // How often Ctrl-C has been pressed during the main thread's launch.
  _Atomic int presses;
  // Whether the launch that the workers share has been interrupted.
  _Atomic int stopping;
  // Odd while the main thread is in a launch.
  _Atomic int64_t launches;
} watch;

// With the GIL. A program with its own handler may mean to finish the step and save it, so that takes a second press.
static int presses_suffice(void) {
  const Python* python = &watch.python;
  void* handler = python->call(python->get_handler);
  int stop = handler != python->ignoring_handler && (watch.presses > 1 || handler == python->default_handler);
  python->release(handler);
  return stop;
}

// Each system defines the types Thread, Lock and Condition, functions on them, and these.

// `after_fork` must run in a forked child. `main_identifier` is what Python calls the main thread.
static void start_system(uintptr_t main_identifier, void (*after_fork)(void));
static int is_main(void);
// Runs some groups. Returns 0 if it was interrupted.
static int run_groups(const Kernel* kernel, const void* launch, int64_t first, int64_t stop, void* scratch);
// For the main thread: whether Ctrl-C should end its launch.
static int should_stop(void);
// For the watchdog: ends the main thread's `run_groups` if Ctrl-C should end the launch with this count.
static void check_main(int64_t launch);
// For the main thread, after a launch in which Ctrl-C was pressed: has Python run the program's handler.
static void pass_on_interrupt(void);
