#include "cpu/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <thread>

namespace fastfair {
namespace {

int32_t (*torch_parallel_for)(int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*);
int32_t (*torch_get_num_threads)(uint32_t*);
void (*check_interrupt)();

using Clock = std::chrono::steady_clock;
constexpr auto kPollEvery = std::chrono::milliseconds(100);

struct Job {
  int64_t tasks;
  Task task;
  const void* context;
  std::atomic<int64_t> next{0};
  std::thread::id caller = std::this_thread::get_id();
  std::exception_ptr interrupt = nullptr;
};

int64_t thread_count() {
  uint32_t threads = 1;
  if (torch_get_num_threads) torch_get_num_threads(&threads);
  return threads;
}

void work(int64_t worker, int64_t, void* shared) {
  Job& job = *static_cast<Job*>(shared);
  const bool polls = check_interrupt && job.tasks > 1 && std::this_thread::get_id() == job.caller;
  auto polled = polls ? Clock::now() : Clock::time_point();
  for (int64_t task = job.next++; task < job.tasks; task = job.next++) {
    job.task(job.context, task, worker);
    if (!polls || Clock::now() - polled < kPollEvery) continue;
    try {
      check_interrupt(), polled = Clock::now();
    } catch (...) {
      job.interrupt = std::current_exception(), job.next = job.tasks;
    }
  }
}

}  // namespace

void borrow_threads(uintptr_t parallel_for, uintptr_t get_num_threads) {
  torch_parallel_for = reinterpret_cast<decltype(torch_parallel_for)>(parallel_for);
  torch_get_num_threads = reinterpret_cast<decltype(torch_get_num_threads)>(get_num_threads);
}

void poll_with(void (*check)()) { check_interrupt = check; }

void run_tasks(int64_t tasks, int64_t most_workers, Task task, const void* context) {
  Job job{tasks, task, context};
  const int64_t workers = std::min({tasks, most_workers, thread_count()});
  if (workers <= 1) {
    work(0, 1, &job);
  } else if (torch_parallel_for(0, workers, 1, work, &job) != 0) {
    throw std::runtime_error("torch_parallel_for failed");
  }
  if (job.interrupt) std::rethrow_exception(job.interrupt);
}

int64_t first_row(const int64_t* offsets, int64_t rows, int64_t task, int64_t tasks) {
  if (task == tasks) return rows;
  const int64_t cost = (offsets[rows] + kRowCost * rows) / tasks * task;
  const auto cheaper = [&](const int64_t& offset) { return offset + kRowCost * (&offset - offsets) < cost; };
  return std::partition_point(offsets, offsets + rows, cheaper) - offsets;
}

int64_t first_at_least(const int64_t* ascending, int64_t count, int64_t value) {
  return std::lower_bound(ascending, ascending + count, value) - ascending;
}

int64_t task_count(int64_t items, int64_t width) {
  constexpr int64_t kWorkPerTask = 1 << 18, kMostTasksPerThread = 32;
  const int64_t nearest = (items * (width + 8) + kWorkPerTask / 2) / kWorkPerTask;
  // Ctrl-C is noticed between tasks, so none may run for long.
  return std::clamp<int64_t>(nearest, 1, std::max(kMostTasksPerThread * thread_count(), nearest >> 10));
}

}  // namespace fastfair
