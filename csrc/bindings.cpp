// Tensors to views, and views to the kernels of their device and dtype. Python allocates everything.
#include "cpu/fairness_loss.h"
#include "cpu/instruction_sets.h"
#include "cpu/similarity.h"
#include "cpu/sorting.h"
#include "cpu/threads.h"
#include "cuda/backend.h"
#include "tensor.h"

namespace py = pybind11;

namespace fastfair {
namespace {

const Backend& backend_for(const Tensor& tensor) {
  if (tensor.device == Tensor::kCpu) return cpu_backend();
#ifdef FF_WITH_CUDA
  if (tensor.device == Tensor::kCuda) return cuda::backend;
#endif
  throw std::invalid_argument("this build of fastfair has no kernels for the tensor's device");
}

// Calls body(a zero of the lead's dtype, its kernels, views, queue).
template <class Body>
void dispatch(const Tensor& lead, uintptr_t stream, const Body& body) {
  const Backend& backend = backend_for(lead);
  const Queue queue{lead.device_index, reinterpret_cast<void*>(stream)};
  if (lead.bits == 64) return body(0.0, backend.float64, Views(lead), queue);
  body(0.0f, backend.float32, Views(lead), queue);
}

// The same, for the kernels that only the CPU has.
template <class Body>
void dispatch_cpu(const Tensor& lead, const Body& body) {
  if (lead.device != Tensor::kCpu) throw std::invalid_argument("this kernel takes CPU tensors");
  if (lead.bits == 64) return body(0.0, cpu_backend().float64, Views(lead));
  body(0.0f, cpu_backend().float32, Views(lead));
}

int64_t padded_width(const Tensor& tensor, int dimension) {
  const int64_t width = tensor.size(dimension);
  if (width == 2 && tensor.device == Tensor::kCpu) return width;
  if (width == 1 || width == 4 || (width > 0 && width % 8 == 0)) return width;
  throw std::invalid_argument("the width must be 1, 4, a multiple of 8, or on a CPU 2");
}

template <class T>
Summary<T> summary_view(const Views& views, const Tensor& tensor, int64_t columns, int64_t width) {
  T* data = views.get<T>(tensor, columns * (2 * width + 2), "summary");
  return {data, data + columns * 2 * width};
}

template <class T>
NodeUnfairness<T> unfairness_view(const Views& views, const Tensor& z, const CsrTensors& matrix,
                                  const CsrTensors& transpose, bool factored, const OptionalTensor& pull,
                                  const Tensor& summary) {
  const int64_t nodes = z.size(0), width = padded_width(z, 1),
                columns = factored ? row_count(transpose) : nodes;
  return {views.csr<T>(matrix, nodes),
          views.csr<T>(transpose, columns),
          factored,
          width,
          views.get<T>(z, nodes * width, "z"),
          nullptr,
          views.get<T>(pull, nodes * width, "pull"),
          summary_view<T>(views, summary, factored ? columns : 0, width)};
}

void node_unfairness(uintptr_t stream, Tensor z, CsrTensors matrix, CsrTensors transpose, bool factored,
                     Tensor unfairness, Tensor pull, Tensor summary) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    auto problem = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    problem.unfairness = views.get<T>(unfairness, z.size(0), "unfairness");
    kernels.node_unfairness(problem, queue);
  });
}

void node_unfairness_backward(uintptr_t stream, Tensor z, CsrTensors matrix, CsrTensors transpose,
                              bool factored, Tensor grad, Tensor pull, Tensor summary, Tensor scratch,
                              Tensor pairs, Tensor grad_z) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const auto forward = unfairness_view<T>(views, z, matrix, transpose, factored, pull, summary);
    kernels.node_unfairness_backward(
        {forward, views.get<T>(grad, z.size(0), "grad"),
         summary_view<T>(views, scratch, factored ? forward.transpose.rows : 0, forward.width),
         views.get<T>(pairs, 2 * z.size(0), "pairs"), views.get<T>(grad_z, z.count(), "grad_z")},
        queue);
  });
}

template <class T>
GroupUnfairness<T> pieces_view(const Views& views, const Tensor& z, const CsrTensors& matrix,
                               const CsrTensors& transpose, const Tensor& starts, const Tensor& slots,
                               const Tensor& summary) {
  return {unfairness_view<T>(views, z, matrix, transpose, true, std::nullopt, summary),
          views.get<int64_t>(starts, starts.count(), "starts"),
          views.get<int64_t>(slots, row_count(transpose), "slots"), starts.count() - 1};
}

void group_unfairness(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose, Tensor starts,
                      Tensor slots, Tensor partial, Tensor sums, Tensor summary) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    auto problem = pieces_view<T>(views, z, matrix, transpose, starts, slots, summary);
    problem.slots = sums.count(), problem.parts = partial.size(0), problem.part_stride = partial.size(1);
    problem.partial = views.get<double>(partial, partial.count(), "partial");
    problem.sums = views.get<T>(sums, sums.count(), "sums");
    kernels.group_unfairness(problem);
  });
}

void group_unfairness_backward(uintptr_t, Tensor z, CsrTensors matrix, CsrTensors transpose, Tensor starts,
                               Tensor slots, int64_t parts, Tensor grad, Tensor summary, Tensor scratch,
                               Tensor grad_z) {
  dispatch_cpu(z, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    auto forward = pieces_view<T>(views, z, matrix, transpose, starts, slots, summary);
    forward.parts = parts;
    kernels.group_unfairness_backward({forward, views.get<T>(grad, grad.count(), "grad"),
                                       summary_view<T>(views, scratch, slots.count(), forward.pieces.width),
                                       views.get<T>(grad_z, z.count(), "grad_z")});
  });
}

template <bool Backward>
void pair_unfairness(uintptr_t stream, Tensor z, Tensor edge_index, Tensor weight, Tensor out) {
  dispatch(z, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t pairs = weight.count(), width = padded_width(z, 1);
    const int64_t* nodes = views.get<int64_t>(edge_index, 2 * pairs, "edge_index");
    const auto kernel = Backward ? kernels.pair_unfairness_backward : kernels.pair_unfairness;
    if (!kernel) throw std::invalid_argument("this kernel takes CPU tensors");
    kernel({nodes, nodes + pairs, views.get<T>(weight, pairs, "weight"), pairs, width,
            views.get<T>(z, z.size(0) * width, "z"), views.get<T>(out, Backward ? z.count() : pairs, "out")},
           queue);
  });
}

void group_sum(uintptr_t stream, Tensor values, OptionalTensor group, Tensor partial, Tensor sums) {
  dispatch(values, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t nodes = values.count(), slots = sums.count(), parts = partial.size(0);
    if (parts == 0 || slots == 0) throw std::invalid_argument("partial is empty");
    kernels.group_sum(
        {views.get<T>(values, nodes, "values"), views.get<int64_t>(group, nodes, "group"), nodes, slots,
         parts, views.get<double>(partial, parts * slots, "partial"), views.get<T>(sums, slots, "sums")},
        queue);
  });
}

// value, score_dst, score_src, out, tilt, softmax
using AttentionTensors = std::array<Tensor, 6>;

template <class T>
Attention<T> attention_view(const Views& views, const AttentionTensors& tensors, const CsrTensors& matrix,
                            double negative_slope, double dropout, const OptionalTensor& seed, const OptionalTensor& order) {
  const auto& [value, score_dst, score_src, out, tilt, softmax] = tensors;
  const int64_t nodes = value.size(0), heads = value.size(1), width = padded_width(value, 2),
                slots = nodes * heads;
  if (!(dropout >= 0 && dropout < 1)) throw std::invalid_argument("dropout must be in [0, 1)");
  return {views.csr<T>(matrix, nodes),
          heads,
          width,
          views.get<T>(value, slots * width, "value"),
          views.get<T>(score_dst, slots, "score_dst"),
          views.get<T>(score_src, slots, "score_src"),
          T(negative_slope),
          {views.get<int64_t>(seed, 1, "seed"), uint32_t(dropout * 0x1p32), 1 / (1 - dropout)},
          views.get<T>(out, slots * width, "out"),
          views.get<T>(tilt, slots * width, "tilt"),
          views.get<T>(softmax, slots * 2, "softmax"), views.get<int64_t>(order, nodes, "order")};
}

void similarity_attention(uintptr_t stream, AttentionTensors tensors, CsrTensors matrix,
                          double negative_slope, double dropout, OptionalTensor seed, OptionalTensor order, Tensor slopes) {
  dispatch(tensors[0], stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    auto problem = attention_view<T>(views, tensors, matrix, negative_slope, dropout, seed, order);
    problem.slopes = views.get<T>(slopes, problem.matrix.rows * problem.heads, "slopes");
    kernels.similarity_attention(problem, queue);
  });
}

void similarity_attention_backward(uintptr_t stream, AttentionTensors tensors, CsrTensors transpose,
                                   double negative_slope, double dropout, OptionalTensor seed, OptionalTensor order, Tensor grad,
                                   Tensor records, Tensor grad_value, Tensor grad_dst, Tensor grad_src) {
  dispatch(tensors[0], stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const auto forward = attention_view<T>(views, tensors, transpose, negative_slope, dropout, seed, order);
    const int64_t slots = forward.matrix.rows * forward.heads, values = slots * forward.width;
    kernels.similarity_attention_backward(
        {forward, views.get<T>(grad, values, "grad"), views.get<T>(records, slots * 4, "records"),
         views.get<T>(grad_value, values, "grad_value"), views.get<T>(grad_dst, slots, "grad_dst"),
         views.get<T>(grad_src, slots, "grad_src")},
        queue);
  });
}

void product(uintptr_t stream, Tensor x, CsrTensors matrix, Tensor out) {
  dispatch(x, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int64_t rows = row_count(matrix), width = padded_width(x, 1);
    kernels.product({views.csr<T>(matrix, rows), width, views.get<T>(x, x.size(0) * width, "x"),
                     views.get<T>(out, rows * width, "out")},
                    queue);
  });
}

template <class T>
NormHead<T> norm_head_view(const Views& views, const Tensor& x, const Tensor& parameters,
                           const OptionalTensor& out) {
  const int64_t rows = x.size(0);
  return {rows, views.get<T>(x, rows * kNormHeadWidth, "x"),
          views.get<T>(parameters, 4 * kNormHeadWidth, "parameters"), views.get<T>(out, rows, "out")};
}

void norm_head(uintptr_t, Tensor x, Tensor parameters, Tensor out) {
  dispatch_cpu(x, [&](auto zero, const auto& kernels, const Views& views) {
    kernels.norm_head(norm_head_view<decltype(zero)>(views, x, parameters, out));
  });
}

void norm_head_backward(uintptr_t, Tensor x, Tensor parameters, Tensor grad, Tensor grad_x, Tensor partial) {
  dispatch_cpu(x, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    kernels.norm_head_backward({norm_head_view<T>(views, x, parameters, std::nullopt),
                                views.get<T>(grad, x.size(0), "grad"), partial.size(0),
                                views.get<T>(grad_x, x.count(), "grad_x"),
                                views.get<T>(partial, partial.size(0) * parameters.count(), "partial")});
  });
}

template <bool Backward>
void gradient_distance(uintptr_t stream, Tensor total, Tensor terms, std::vector<Tensor> own,
                       std::vector<Tensor> other, OptionalTensor class_weight, bool cosine, bool swapped,
                       std::optional<std::vector<Tensor>> grads) {
  if (own.size() > kMostLayers || other.size() != own.size() ||
      (grads ? grads->size() != own.size() : Backward)) {
    throw std::invalid_argument("the lists of gradients differ in length, or are too long");
  }
  dispatch(total, stream, [&](auto zero, const auto& kernels, const Views& views, Queue queue) {
    using T = decltype(zero);
    const int axis = class_weight ? 1 : 0;
    const int64_t classes = class_weight ? class_weight->count() : 1;
    GradientDistance<T> p{};
    for (size_t n = 0; n < own.size(); ++n) {
      const int64_t units = own[n].dimensions > axis + 1 ? own[n].size(axis) : 1, rows = classes * units;
      const int64_t width = rows ? own[n].count() / rows : 0;
      p.layers[p.layer_count++] = {views.get<T>(own[n], rows * width, "synthetic"),
                                   views.get<T>(other[n], rows * width, "real"),
                                   grads ? views.get<T>((*grads)[n], rows * width, "grads") : nullptr,
                                   p.rows,
                                   units,
                                   width};
      p.rows += rows, p.elements += rows * width;
    }
    p.cosine = cosine, p.swapped = swapped;
    p.class_weight = views.get<T>(class_weight, classes, "class_weight");
    p.terms = views.get<T>(terms, 4 * p.rows, "terms");
    p.total = views.get<T>(total, 1, "total");
    (Backward ? kernels.gradient_distance_backward : kernels.gradient_distance)(p, queue);
  });
}

void pair_mlp(uintptr_t, Tensor pairs, int step, Tensor sides, OptionalTensor weight, OptionalTensor grad,
              OptionalTensor vectors, OptionalTensor out) {
  const int64_t n = pairs.size(0), width = pairs.size(2), side = n * width;
  // For each step, the sizes of weight, grad, vectors and out.
  const int64_t sizes[][4] = {{0, 0, 0, 0},
                              {width * width, 0, width, 2 * side},
                              {0, 0, 3 * width, n * n},
                              {0, n * n, 3 * width, 2 * side},
                              {width * width, n * n, 5 * width, (1 + kPairParts) * side}};
  if (step < 0 || step > 4 || width % 16 || width > kMostPairWidth)
    throw std::invalid_argument("pair_mlp has no such step or width");
  dispatch_cpu(pairs, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    const auto get = [&](const OptionalTensor& tensor, int which, const char* name) {
      return sizes[step][which] ? views.get<T>(tensor.value(), sizes[step][which], name) : nullptr;
    };
    kernels.pair_mlp({PairStep(step), n, width, views.get<T>(pairs, n * side, "pairs"),
                      views.get<T>(sides, 2 * side, "sides"), get(weight, 0, "weight"), get(grad, 1, "grad"),
                      get(vectors, 2, "vectors"), get(out, 3, "out")});
  });
}

void linear_steps(uintptr_t, Tensor x, Tensor y, Tensor weight, Tensor state, Tensor errors, int64_t classes,
                  int64_t done, int64_t steps, double rate) {
  const int64_t nodes = x.size(0), features = x.size(1), stride = weight.size(1), size = features * stride;
  if (stride % kClassStep || classes < 1 || classes > stride)
    throw std::invalid_argument("weight is not padded");
  dispatch_cpu(x, [&](auto zero, const auto& kernels, const Views& views) {
    using T = decltype(zero);
    kernels.linear_steps({nodes, features, classes, stride, done, steps, rate,
                          views.get<T>(x, nodes * features, "x"), views.get<int64_t>(y, nodes, "y"),
                          views.get<T>(weight, size, "weight"), views.get<T>(state, 3 * size, "state"),
                          views.get<T>(errors, nodes * stride, "errors")});
  });
}

Overlap overlap_view(const Tensor& rows, const CsrTensors& matrix, const CsrTensors& transpose,
                     int64_t workers) {
  if (rows.device != Tensor::kCpu || workers < 1) throw std::invalid_argument("S is built on the CPU");
  const Views views(rows);
  return {views.csr<double>(matrix, row_count(matrix)), views.csr<double>(transpose, row_count(transpose)),
          views.get<int64_t>(rows, rows.count(), "rows"), rows.count(), workers};
}

void unit_rows(uintptr_t, Tensor scales, CsrTensors matrix, Tensor by_row, Tensor by_column) {
  if (scales.device != Tensor::kCpu) throw std::invalid_argument("S is built on the CPU");
  const Views views(scales);
  const auto source = views.csr<double>(matrix, row_count(matrix));
  scale_to_unit_rows(source, views.get<double>(scales, source.rows, "scales"),
                     views.get<double>(by_row, source.entries, "by_row"),
                     views.get<double>(by_column, source.entries, "by_column"));
}

void hubs(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose, Tensor out) {
  find_hubs(overlap_view(rows, matrix, transpose, INT64_MAX),
            Views(rows).get<int64_t>(out, row_count(matrix), "hubs"));
}

void count_similar(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose, Tensor hubs,
                   int64_t workers, Tensor counts) {
  const Views views(rows);
  const int64_t nodes = row_count(matrix);
  count_overlaps(overlap_view(rows, matrix, transpose, workers), views.get<int64_t>(hubs, nodes, "hubs"),
                 views.get<int64_t>(counts, nodes, "counts"));
}

void fill_similar(uintptr_t, Tensor rows, CsrTensors matrix, CsrTensors transpose, OptionalTensor row_sums,
                  Tensor offsets, Tensor columns, Tensor weights, int64_t workers) {
  dispatch_cpu(weights, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const int64_t nodes = row_count(matrix), entries = columns.count();
    fill_overlaps<T>(
        overlap_view(rows, matrix, transpose, workers),
        {views.get<double>(row_sums, nodes, "row_sums"),
         views.get<int64_t>(offsets, rows.count() + 1, "offsets"),
         views.get<int32_t>(columns, entries, "columns"), views.get<T>(weights, entries, "weights")});
  });
}

void transpose(uintptr_t, Tensor weights, CsrTensors matrix, Tensor cursors, Tensor columns) {
  dispatch_cpu(weights, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const auto source = views.csr<T>(matrix, row_count(matrix));
    transpose_into<T>(source, {views.get<int64_t>(cursors, cursors.count(), "cursors"),
                               views.get<int32_t>(columns, source.entries, "columns"),
                               views.get<T>(weights, source.entries, "weights")});
  });
}

// counters holds the offsets and two rows of scratch. columns and weights hold the result and one.
void symmetrize_edges(uintptr_t, Tensor edge_index, OptionalTensor edge_weight, Tensor counters,
                      Tensor columns, OptionalTensor weights) {
  if (edge_index.device != Tensor::kCpu) throw std::invalid_argument("this kernel takes CPU tensors");
  const Views views(edge_index);
  const int64_t count = edge_index.size(1), nodes = counters.size(1) - 1, room = 2 * count + nodes;
  const int64_t* pairs = views.get<int64_t>(edge_index, 2 * count, "edge_index");
  int64_t *offsets = views.get<int64_t>(counters, 3 * (nodes + 1), "counters"),
          *cursors = offsets + nodes + 1;
  int32_t* out = views.get<int32_t>(columns, 2 * room, "columns");
  double* out_weights = views.get<double>(weights, 2 * room, "weights");
  symmetrize({pairs, pairs + count, views.get<double>(edge_weight, count, "edge_weight"), count, nodes},
             cursors + nodes + 1, {cursors, out + room, out_weights ? out_weights + room : nullptr},
             {cursors, out, out_weights}, offsets);
}

void fairness_loss(uintptr_t, Tensor sums, Tensor scales, double alpha, double beta, double epsilon,
                   Tensor loss, Tensor gradient) {
  dispatch_cpu(sums, [&](auto zero, const auto&, const Views& views) {
    using T = decltype(zero);
    const int64_t slots = sums.count();
    *views.get<T>(loss, 1, "loss") = fairness_loss_of<T>(
        slots, views.get<T>(sums, slots, "sums"), views.get<double>(scales, slots, "scales"), alpha, beta,
        epsilon, views.get<T>(gradient, slots, "gradient"));
  });
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.def("borrow_threads", borrow_threads);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", instruction_set);
  module.def("set_instruction_set", set_instruction_set);
#ifdef FF_WITH_CUDA
  module.def("cuda_fault", cuda::fault);
#endif

  const auto kernel = [&](const char* name, auto function) {
    module.def(name, function, py::call_guard<py::gil_scoped_release>());
  };
  kernel("node_unfairness", node_unfairness);
  kernel("node_unfairness_backward", node_unfairness_backward);
  kernel("pair_unfairness", pair_unfairness<false>);
  kernel("pair_unfairness_backward", pair_unfairness<true>);
  kernel("group_sum", group_sum);
  kernel("similarity_attention", similarity_attention);
  kernel("similarity_attention_backward", similarity_attention_backward);
  kernel("product", product);
  kernel("group_unfairness", group_unfairness);
  kernel("group_unfairness_backward", group_unfairness_backward);
  kernel("norm_head", norm_head);
  kernel("norm_head_backward", norm_head_backward);
  kernel("gradient_distance", gradient_distance<false>);
  kernel("gradient_distance_backward", gradient_distance<true>);
  kernel("pair_mlp", pair_mlp);
  kernel("linear_steps", linear_steps);
  kernel("unit_rows", unit_rows);
  kernel("find_hubs", hubs);
  kernel("count_similar", count_similar);
  kernel("fill_similar", fill_similar);
  kernel("transpose", transpose);
  kernel("symmetrize", symmetrize_edges);
  kernel("fairness_loss", fairness_loss);
}

}  // namespace fastfair
