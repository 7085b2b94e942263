// Spreads a launch's groups over threads that last as long as the process. The calling thread works too.

// Sharing out less work than this costs more than it saves.
enum { WORTH_SHARING_NS = 20000, SPIN_NS = 100000 };
// What a launch returns.
enum { DONE, NO_MEMORY, INTERRUPTED };

static struct {
  Lock turn, lock;
  Condition started, finished;
  int wanted, running, worker_count;
  Thread* workers;
  const Kernel* kernel;
  const void* launch;
  int64_t groups;
  // Odd while a launch is open for workers to join.
  _Atomic int64_t epoch;
  _Alignas(CACHE_LINE) _Atomic int64_t next;
  _Alignas(CACHE_LINE) _Atomic int inside;
} pool;

static void* watchdog(void* unused) {
  for (;;) {
    int64_t before = watch.launches;
    sleep_for(TICK_NS);
    if (before & 1 && watch.launches == before) check_main(before);
  }
  return unused;
}

static void* scratch_for(const Kernel* kernel) {
  int64_t lines = (kernel->scratch_bytes + CACHE_LINE - 1) / CACHE_LINE;
  return lines ? allocate_aligned(lines * CACHE_LINE) : NULL;
}

// Each share is a fraction of what is left, so that all threads end together even if groups differ in cost.
static int64_t take_shares(void* scratch) {
  for (int64_t done = 0;;) {
    int64_t left = pool.groups - atomic_load_explicit(&pool.next, memory_order_relaxed);
    int64_t share = left > 0 ? 1 + left / (4 * pool.wanted) : 1, first = atomic_fetch_add(&pool.next, share);
    if (first >= pool.groups || watch.stopping) return done;
    int64_t stop = first + share < pool.groups ? first + share : pool.groups;
    if (!run_groups(pool.kernel, pool.launch, first, stop, scratch)) watch.stopping = 1;
    done += stop - first;
  }
}

static void* worker(void* unused) {
  for (int64_t seen = 0;;) {
    for (int64_t start = now(); pool.epoch == seen && now() - start < SPIN_NS;) {}
    acquire(&pool.lock);
    while (pool.epoch == seen) wait_on(&pool.started, &pool.lock);
    seen = pool.epoch;
    pool.inside += seen & 1;
    release(&pool.lock);
    if (!(seen & 1)) continue;
    void* scratch = scratch_for(pool.kernel);
    if (scratch || !pool.kernel->scratch_bytes) take_shares(scratch);
    free_aligned(scratch);
    acquire(&pool.lock);
    if (!--pool.inside) wake_all(&pool.finished);
    release(&pool.lock);
  }
  return unused;
}

static void start_workers(void) {
  Thread* next = pool.workers;
  for (; pool.running < pool.wanted; pool.running++) next += start_thread(next, worker);
  pool.worker_count = next - pool.workers;
}

// With the pool's lock. The groups that never end may all be the workers'.
static void wait_for_workers(int64_t began) {
  while (pool.inside) {
    if (is_woken_within(&pool.finished, &pool.lock, WORKERS_TICK_NS)) continue;
    release(&pool.lock);
    if (!watch.stopping && is_main() && now() - began > TICK_NS) watch.stopping = should_stop();
    for (int k = 0; watch.stopping && k < pool.worker_count; k++) interrupt(&pool.workers[k]);
    acquire(&pool.lock);
  }
}

static void note_cost(Kernel* kernel, int64_t start, int64_t groups) {
  if (groups) kernel->cost = 1 + (now() - start) / groups;
}

static int share_out(Kernel* kernel, const void* launch, int64_t first, int64_t groups, void* scratch) {
  if (pool.running < pool.wanted) start_workers();
  acquire(&pool.lock);
  pool.kernel = kernel, pool.launch = launch, pool.groups = groups, pool.next = first, watch.stopping = 0;
  pool.epoch++;
  wake_all(&pool.started);
  release(&pool.lock);
  // Without the time to wake the workers and wait for them, which would keep a small launch shared for good.
  int64_t began = now();
  note_cost(kernel, began, take_shares(scratch));
  for (int64_t start = now(); pool.inside && now() - start < SPIN_NS;) {}
  acquire(&pool.lock);
  pool.epoch++;
  wait_for_workers(began);
  release(&pool.lock);
  return watch.stopping ? INTERRUPTED : DONE;
}

static int run_launch(Kernel* kernel, const int64_t* launch, void* scratch) {
  int64_t groups = launch[0] * launch[1] * launch[2], cost = kernel->cost, start = now(), done = 0;
  int small = !cost || groups < WORTH_SHARING_NS / cost;
  // Even a launch that looks small watches the clock: its threads may have more to do this time.
  for (; done < groups; small = now() - start < WORTH_SHARING_NS) {
    // If another of the program's threads has the pool, this one goes on alone.
    if (!small && groups - done > 1 && pool.wanted > 1 && try_acquire(&pool.turn)) {
      int status = share_out(kernel, launch, done, groups, scratch);
      release(&pool.turn);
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
  static Thread watching;
  if (!watch.started) watch.started = start_thread(&watching, watchdog);
  atomic_store_explicit(&watch.presses, 0, memory_order_relaxed);
  count_launch();
  int status = run_launch(kernel, launch, scratch);
  count_launch();
  if (watch.presses) pass_on_interrupt();
  return status;
}

// A launch starts with its three counts of groups.
EXPORTED int accel_launch(Kernel* kernel, const int64_t* launch) {
  void* scratch = scratch_for(kernel);
  if (kernel->scratch_bytes && !scratch) return NO_MEMORY;
  int status = (is_main() ? run_watched : run_launch)(kernel, launch, scratch);
  free_aligned(scratch);
  return status;
}

// A forked child has none of the threads, and starts its own.
static void reset(void) {
  init_lock(&pool.turn), init_lock(&pool.lock);
  init_condition(&pool.started), init_condition(&pool.finished);
  pool.running = 1, pool.epoch = 0, pool.inside = 0;
  watch.started = 0, watch.launches = 0;
}

EXPORTED void accel_start(int threads, uintptr_t main_identifier, const Python* python) {
  pool.wanted = threads, pool.workers = calloc(threads, sizeof(Thread));
  watch.python = *python;
  reset();
  start_system(main_identifier, reset);
}
