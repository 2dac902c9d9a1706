#include "cpu/threads.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace fastfair {
namespace {

int32_t (*torch_parallel_for)(int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*);
int32_t (*torch_get_num_threads)(uint32_t*);

struct Job {
  int64_t tasks;
  Task task;
  const void* context;
  std::atomic<int64_t> next{0};
};

int64_t thread_count() {
  uint32_t threads = 1;
  if (torch_get_num_threads) torch_get_num_threads(&threads);
  return threads;
}

void work(int64_t worker, int64_t, void* shared) {
  Job& job = *static_cast<Job*>(shared);
  for (int64_t task = job.next++; task < job.tasks; task = job.next++) job.task(job.context, task, worker);
}

}  // namespace

void borrow_threads(uintptr_t parallel_for, uintptr_t get_num_threads) {
  torch_parallel_for = reinterpret_cast<decltype(torch_parallel_for)>(parallel_for);
  torch_get_num_threads = reinterpret_cast<decltype(torch_get_num_threads)>(get_num_threads);
}

void run_tasks(int64_t tasks, int64_t most_workers, Task task, const void* context) {
  Job job{tasks, task, context};
  const int64_t workers = std::min({tasks, most_workers, thread_count()});
  if (workers <= 1) return work(0, 1, &job);
  if (torch_parallel_for(0, workers, 1, work, &job) != 0)
    throw std::runtime_error("torch_parallel_for failed");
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
  return std::clamp<int64_t>(nearest, 1, kMostTasksPerThread * thread_count());
}

}  // namespace fastfair
