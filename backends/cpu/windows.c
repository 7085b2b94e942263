// Threads, time, memory and Ctrl-C on Windows.
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <windows.h>

#define EXPORTED __declspec(dllexport)

typedef struct {
  HANDLE handle;
  void* (*work)(void*);
  // Where to jump to while the thread runs a kernel's code, and else NULL.
  CONTEXT* volatile escape;
} Thread;
typedef SRWLOCK Lock;
typedef CONDITION_VARIABLE Condition;

static Thread main_thread;
// The slot holds a worker's own Thread.
static DWORD main_id, own_thread;
static double nanoseconds_per_count;

static int64_t now(void) {
  LARGE_INTEGER count;
  QueryPerformanceCounter(&count);
  return count.QuadPart * nanoseconds_per_count;
}

static void sleep_for(int nanoseconds) { Sleep(nanoseconds / 1000000); }

static void* allocate_aligned(size_t size) { return _aligned_malloc(size, CACHE_LINE); }
static void free_aligned(void* memory) { _aligned_free(memory); }

static void init_lock(Lock* lock) { InitializeSRWLock(lock); }
static void acquire(Lock* lock) { AcquireSRWLockExclusive(lock); }
static int try_acquire(Lock* lock) { return TryAcquireSRWLockExclusive(lock); }
static void release(Lock* lock) { ReleaseSRWLockExclusive(lock); }

static void init_condition(Condition* condition) { InitializeConditionVariable(condition); }
static void wake_all(Condition* condition) { WakeAllConditionVariable(condition); }
static void wait_on(Condition* condition, Lock* lock) { SleepConditionVariableSRW(condition, lock, INFINITE, 0); }

static int is_woken_within(Condition* condition, Lock* lock, int nanoseconds) {
  return SleepConditionVariableSRW(condition, lock, nanoseconds / 1000000, 0);
}

static DWORD WINAPI enter_thread(void* thread) {
  TlsSetValue(own_thread, thread);
  ((Thread*)thread)->work(NULL);
  return 0;
}

static int start_thread(Thread* thread, void* (*work)(void*)) {
  thread->work = work;
  thread->handle = CreateThread(NULL, STACK_BYTES, enter_thread, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  return thread->handle != NULL;
}

static int is_main(void) { return GetCurrentThreadId() == main_id; }

// Not setjmp: Windows' longjmp unwinds the stack, which it cannot do from an arbitrary instruction.
__attribute__((noinline))
static int run_groups(const Kernel* kernel, const void* launch, int64_t first, int64_t stop, void* scratch) {
  Thread unwatched, *thread = is_main() ? &main_thread : TlsGetValue(own_thread);
  if (!thread) thread = &unwatched;
  CONTEXT escape;
  volatile int has_begun = 0;
  // This returns a second time if the thread is interrupted.
  RtlCaptureContext(&escape);
  if (has_begun) return 0;
  has_begun = 1, thread->escape = &escape;
  kernel->run(launch, first, stop, scratch);
  thread->escape = NULL;
  return 1;
}

// Windows calls this in a new thread. Python's own handler comes next, and notes the signal.
static BOOL WINAPI count_press(DWORD event) {
  watch.presses += event == CTRL_C_EVENT;
  return FALSE;
}

static int should_stop(void) {
  if (!watch.presses) return 0;
  int gil = watch.python.take_gil(), stop = presses_suffice();
  watch.python.release_gil(gil);
  return stop;
}

// Python still has its own note of the signal.
static void pass_on_interrupt(void) {}

// Windows cannot signal a thread, but can stop it and replace its registers.
static void interrupt_during(Thread* thread, int64_t launch) {
  if (SuspendThread(thread->handle) == (DWORD)-1) return;
  // The thread may run on for a moment. Reading its registers waits until it has stopped.
  CONTEXT present = {.ContextFlags = CONTEXT_CONTROL};
  if (GetThreadContext(thread->handle, &present) && thread->escape && watch.launches == launch) {
    if (SetThreadContext(thread->handle, thread->escape)) thread->escape = NULL;
  }
  ResumeThread(thread->handle);
}

static void interrupt(Thread* thread) { interrupt_during(thread, watch.launches); }

static void check_main(int64_t launch) {
  if (should_stop()) interrupt_during(&main_thread, launch);
}

static void start_system(uintptr_t main_identifier, void (*after_fork)(void)) {
  LARGE_INTEGER frequency;
  QueryPerformanceFrequency(&frequency);
  nanoseconds_per_count = 1e9 / frequency.QuadPart;
  main_id = main_identifier, own_thread = TlsAlloc();
  main_thread.handle = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_CONTEXT, FALSE, main_id);
  SetConsoleCtrlHandler(count_press, TRUE);
}
#endif
