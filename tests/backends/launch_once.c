// Does for one launch what the cpu backend's Python does, where there is no Python: launch_once POOL KERNEL JOB.
// JOB has a `Header`, the packed launch, and then the memory, which the launch changes in place. In the launch, each
// buffer is an offset into that memory. The exit code is the launch's status.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <windows.h>
#define SYMBOL(path, name) (void*)GetProcAddress(LoadLibraryA(path), name)
#define THIS_THREAD GetCurrentThreadId()
#else
#include <dlfcn.h>
#include <pthread.h>
#define SYMBOL(path, name) dlsym(dlopen(path, RTLD_NOW), name)
#define THIS_THREAD (uintptr_t)pthread_self()
#endif

typedef struct { int64_t scratch_bytes, buffers, launch_bytes, memory_bytes; } Header;
enum { THREADS = 3, BROKEN = 99 };

// A mock of Python, whose program has the default handler of SIGINT.
static volatile sig_atomic_t pressed;
static void note(int number) { pressed = 1, signal(SIGINT, note); }
static int take_interrupt(void) { return pressed ? (pressed = 0, 1) : 0; }
static int take_gil(void) { return 0; }
static void release_gil(int state) {}
static void set_interrupt(void) {}
static void* call(void* function) { return note; }
static void release(void* object) {}
static void* python[] = {take_gil, release_gil, take_interrupt, set_interrupt, call, release, NULL, note, NULL};

int main(int count, char** arguments) {
  signal(SIGINT, note);
  void (*start)(int, uintptr_t, void*) = SYMBOL(arguments[1], "accel_start");
  int (*launch)(void*, void*) = SYMBOL(arguments[1], "accel_launch");
  struct { void* run; int64_t scratch_bytes, cost; } kernel = {SYMBOL(arguments[2], "accel_run")};
  FILE* job = fopen(arguments[3], "r+b");
  Header header;
  if (!start || !launch || !kernel.run || !job || !fread(&header, sizeof header, 1, job)) return BROKEN;
  int64_t* packed = malloc(header.launch_bytes);
  char* memory = (char*)(((uintptr_t)malloc(header.memory_bytes + 64) + 63) / 64 * 64);
  if (!fread(packed, header.launch_bytes, 1, job) || !fread(memory, header.memory_bytes, 1, job)) return BROKEN;
  for (int k = 0; k < header.buffers; k++) packed[3 + k] += (intptr_t)memory;
  // So high a cost has the pool share even a small launch.
  kernel.scratch_bytes = header.scratch_bytes, kernel.cost = 1000000000;
  start(THREADS, THIS_THREAD, python);
  puts("launching"), fflush(stdout);
  int status = launch(&kernel, packed);
  fseek(job, sizeof header + header.launch_bytes, SEEK_SET);
  return fwrite(memory, header.memory_bytes, 1, job) && !fclose(job) ? status : BROKEN;
}
