// Parallel loops on torch's own thread pool.
#pragma once

#include <cstdint>

namespace fastfair {

// Takes the addresses of torch_parallel_for and torch_get_num_threads.
void borrow_threads(uintptr_t parallel_for, uintptr_t get_num_threads);

// Is called now and then during a long job, on the thread that started it. It throws to stop the job.
void poll_with(void (*check_interrupt)());

using Task = void (*)(const void* context, int64_t task, int64_t worker);

// Workers take tasks as they come free, so a task's result must not depend on who runs it.
void run_tasks(int64_t tasks, int64_t most_workers, Task task, const void* context);

// The first row of a task, when rows are cut into `tasks` runs of about equal cost.
int64_t first_row(const int64_t* offsets, int64_t rows, int64_t task, int64_t tasks);

// std::lower_bound, for code that may not inline the standard library.
int64_t first_at_least(const int64_t* ascending, int64_t count, int64_t value);

// How many tasks repay their overhead, for work on this many items of this width.
int64_t task_count(int64_t items, int64_t width);

// Starting a row costs about as much as this many entries.
constexpr int64_t kRowCost = 8;

// body(task, worker)
template <class Body>
static void parallel_tasks(int64_t tasks, const Body& body, int64_t most_workers = INT64_MAX) {
  const Task call = [](const void* context, int64_t task, int64_t worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  run_tasks(tasks, most_workers, call, &body);
}

// body(begin, end), over [0, items)
template <class Body>
static void parallel_range(int64_t items, int64_t width, const Body& body) {
  const int64_t tasks = task_count(items, width), size = (items + tasks - 1) / tasks;
  parallel_tasks(tasks, [&](int64_t task, int64_t) {
    const int64_t begin = task * size;
    if (begin < items) body(begin, begin + size < items ? begin + size : items);
  });
}

// body(begin, end), over the rows of a sparse matrix
template <class Matrix, class Body>
static void parallel_rows(const Matrix& matrix, int64_t width, const Body& body) {
  const int64_t tasks = task_count(matrix.entries + kRowCost * matrix.rows, width);
  parallel_tasks(tasks, [&](int64_t task, int64_t) {
    body(first_row(matrix.offsets, matrix.rows, task, tasks),
         first_row(matrix.offsets, matrix.rows, task + 1, tasks));
  });
}

}  // namespace fastfair
